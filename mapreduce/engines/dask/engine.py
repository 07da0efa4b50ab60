"""Connects to Dask, sets up the job's scratch, and decides what the client will serve."""

import os
import re
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec
from distributed import Client

from framework.errors import ClusterError, sendable
from framework.home import Home
from framework.limits import usable_cores
from framework.orders import Prepare
from framework.plan import Plan
from framework.scratch import PREFIX, Scratch
from framework.views import JobView
from mapreduce import history
from mapreduce.ending import Brief
from mapreduce.engines import Engine, Serve, Show
from mapreduce.engines.dask.link import Link
from mapreduce.engines.dask.messages import PREPARE, Asked
from mapreduce.engines.dask.run import DaskRun
from mapreduce.engines.dask.shared import ADVICE, SharedScratch
from mapreduce.files import served
from mapreduce.files.folder import Folder
from mapreduce.sizes import count_of

CONNECT_S = 10


class DaskEngine(Engine):
    name = "dask"

    def __init__(self, cluster: object, scratch: str | os.PathLike[str] | None) -> None:
        self._scratch = os.fspath(scratch).removeprefix("file://") if scratch else ""
        with ExitStack() as cleanup:
            if isinstance(cluster, str):
                cluster = cleanup.enter_context(closing(_connect(cluster)))
            self._client: Client = cluster
            if not isinstance(self._client, Client) or self._client.asynchronous:
                raise ClusterError("cluster= takes a Dask client that blocks, such as Client(your_cluster).")
            if self._client.status != "running":
                raise ClusterError(f"The Dask client that was given as cluster= is {self._client.status}.")
            self._threads: dict[str, int] = self._client.nthreads()
            self._cleanup = cleanup.pop_all()

    def describe(self) -> str:
        workers, slots = count_of(len(self._threads), "worker"), count_of(sum(self._threads.values()), "slot")
        return f"on Dask at {self._client.scheduler.address}: {workers}, {slots}"

    def slots(self) -> int:
        return sum(self._threads.values()) or usable_cores()

    def scratch_root(self) -> Path:
        return Home().scratch_root(None if "://" in self._scratch else self._scratch)

    def start(self, plan: Plan, serve: Serve) -> None:
        self._brief = Brief.of(plan.brief)
        self._serve = serve
        with ExitStack() as cleanup:
            shared = self._make_scratch(plan.job, cleanup)
            shared.write(PREPARE, msgspec.msgpack.encode(Prepare(plan.job, plan.shared, plan.preload)))
            link = cleanup.enter_context(closing(Link(self._client, plan.job, shared.location)))
            cleanup.callback(shared.remove, PREPARE)  # so that a late task cannot bring the job back
            link.check()
            self._cleanup.push(cleanup.pop_all())
        if not self._threads:
            print("Waiting for a Dask worker.", file=sys.stderr)
        self._run = DaskRun(plan, link, shared, self._answer, self.slots())

    def follow(self, show: Show) -> JobView:
        return history.recording(self._run.run, show)

    def cancel(self) -> None:
        self._run.cancel()

    def close(self) -> None:
        self._cleanup.close()

    def _make_scratch(self, job: str, cleanup: ExitStack) -> SharedScratch:
        beside = None if self._scratch else _beside_output(self._brief)
        root = self._scratch or beside or ""
        if root.startswith("store://"):
            raise ClusterError(f"Dask workers cannot keep their blocks in the store. {ADVICE}")
        if "://" in root:
            shared = SharedScratch(f"{root.rstrip('/')}/{PREFIX}{job}")
            cleanup.callback(shared.clear)
            shared.make()
            return shared
        if beside:
            cleanup.callback(_remove_if_empty, beside)
        scratch = Scratch(Path(beside) if beside else self.scratch_root(), ADVICE)
        cleanup.callback(scratch.remove)
        return SharedScratch(str(scratch.path))

    def _answer(self, asked: Asked, payload: bytes) -> bytes:
        """What only the client can have is served, but not the input or the output, which may be any size."""
        if asked.service == served.SERVICE and (unseen := self._unseen(payload)):
            error = (
                f"Job failed: Dask worker {asked.worker} cannot see {unseen}. Put it on a disk that every "
                "worker has at the same path, or use a URL such as s3://."
            )
            return msgspec.msgpack.encode(served.Reply(error=sendable(error)))
        return self._serve(asked.service, payload)

    def _unseen(self, payload: bytes) -> str | None:
        call, output = msgspec.msgpack.decode(payload, type=served.Call), self._brief.output
        if isinstance(call, served.Read) and not call.staged:
            path = os.fsdecode(call.location)
            return None if _is_own(path) or path in self._brief.side_files else f"the input {path}"
        return (
            f"the output folder {output.path}"
            if isinstance(output, Folder) and not _is_own(output.path)
            else None
        )


def _connect(cluster: str) -> Client:
    address = cluster.strip().removeprefix("dask://")
    if not re.fullmatch(r"(\w[\w.-]*|\[[\da-fA-F:]+\]):\d{1,5}", address):
        raise ClusterError(f"{cluster!r} is not a Dask scheduler's address. Write dask://host:port.")
    try:
        return Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"No Dask scheduler answered at {address}: {error}") from None


def _beside_output(brief: Brief) -> str | None:
    """Hidden, so that a job which reads the folder around it passes over it."""
    output = brief.output
    if isinstance(output, Folder):
        return None if _is_own(output.path) else str(output.path.with_name(f".{output.path.name}.scratch"))
    if output is None or output.name.startswith("store://"):
        return None
    parent, _, name = output.name.rstrip("/").rpartition("/")
    return f"{parent}/{name}/.scratch" if parent.endswith(":/") else f"{parent}/.{name}.scratch"


def _is_own(path: str | Path) -> bool:
    """Whether it lies in the client's scratch, as Items do, and a result that has no folder."""
    return any(part.startswith(PREFIX) for part in Path(path).parts)


def _remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)
