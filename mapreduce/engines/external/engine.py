"""`ExternalEngine`, the base of engines whose tasks another system's scheduler runs.

The shared scratch is a folder or URL that holds the job's blocks, and through which the client and the
workers pass whatever is too large for the scheduler. The client's own scratch is on its machine.
"""

import os
from abc import abstractmethod
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path

import msgspec

from framework.errors import ClusterError, sendable
from framework.home.folders import Home
from framework.home.scratch import PREFIX, Scratch
from framework.plan import Plan
from framework.protocol.orders import Prepare, Serve
from framework.views import JobView
from mapreduce.engines import Engine, Show
from mapreduce.engines.external.driver import ExternalDriver
from mapreduce.engines.external.messages import PREPARE, WaitingRequest
from mapreduce.engines.external.scheduler import Scheduler
from mapreduce.engines.external.scratch import ADVICE, SharedScratch
from mapreduce.planning.descriptor import JobDescriptor
from mapreduce.storage import served
from mapreduce.storage.folder import Folder


class ExternalEngine(Engine):
    """Runs a job on an outside scheduler, with its blocks in a scratch that all workers reach."""

    def __init__(self, scratch: str | os.PathLike[str] | None) -> None:
        self._scratch = os.fspath(scratch).removeprefix("file://") if scratch else ""
        self._cleanup = ExitStack()

    @abstractmethod
    def open_scheduler(self, job: str, scratch: str) -> AbstractContextManager[Scheduler]:
        """Open the scheduler for one job. `scratch` is the location of its SharedScratch."""

    def scratch_root(self) -> Path:
        """Return the local folder for the client's own files. It is the default one if `scratch` is a URL."""
        return Home().scratch_root(None if "://" in self._scratch else self._scratch)

    def start(self, plan: Plan, serve: Serve) -> None:
        """Make the shared scratch, put what all tasks share in it, and open the scheduler."""
        self._descriptor = JobDescriptor.decode(plan.descriptor)
        self._serve = serve
        with ExitStack() as cleanup:
            shared = self._make_scratch(plan.job, cleanup)
            shared.write(PREPARE, msgspec.msgpack.encode(Prepare(plan.job, plan.shared, plan.preload)))
            scheduler = cleanup.enter_context(self.open_scheduler(plan.job, shared.location))
            cleanup.callback(shared.remove, PREPARE)  # Then no late task can bring the job back.
            self._cleanup.push(cleanup.pop_all())
        self._driver = ExternalDriver(plan, self.slots(), scheduler, shared, self._answer)

    def follow(self, show: Show) -> JobView:
        return self._driver.run(show)

    def cancel(self) -> None:
        self._driver.cancel()

    def close(self) -> None:
        self._cleanup.close()

    def _make_scratch(self, job: str, cleanup: ExitStack) -> SharedScratch:
        """Make the job's scratch where the user said, or beside its output, or in the home."""
        beside = None if self._scratch else _beside_output(self._descriptor)
        root = self._scratch or beside or ""
        if root.startswith("store://"):
            raise ClusterError(f"{self.name.title()} workers cannot keep their blocks in the store. {ADVICE}")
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

    def _answer(self, request: WaitingRequest, payload: bytes) -> bytes:
        """Answer a task's request to the client.

        A request to serve the job's input or output is refused, since those may be of any size.
        """
        if request.service == served.SERVICE and (unseen := self._unseen(payload)):
            error = (
                f"Job failed: {self.name.title()} worker {request.worker} cannot see {unseen}. Put it on a "
                "disk that every worker has at the same path, or use a URL such as s3://."
            )
            return msgspec.msgpack.encode(served.FileReply(error=sendable(error)))
        return self._serve(request.service, payload)

    def _unseen(self, payload: bytes) -> str | None:
        """Return words for the input or output that a request is for, or None if it may be served."""
        call = msgspec.msgpack.decode(payload, type=served.FileRequest)
        if isinstance(call, served.AtFolder):
            path = os.fsdecode(call.path)
            return None if _is_own(path) else f"the output folder {path}"
        path = os.fsdecode(call.location)
        return None if _is_own(path) or path in self._descriptor.side_files else f"the input {path}"


def _beside_output(descriptor: JobDescriptor) -> str | None:
    """Return a place for the scratch beside the job's first output folder, if there is one.

    Its name is hidden, so that a job which reads the folder around it passes over it.
    """
    folders = (output for n, output in enumerate(descriptor.outputs) if n not in descriptor.in_memory)
    output = next(folders, None)
    if isinstance(output, Folder):
        return None if _is_own(output.path) else str(output.path.with_name(f".{output.path.name}.scratch"))
    if output is None or output.name.startswith("store://"):
        return None
    parent, _, name = output.name.rstrip("/").rpartition("/")
    if parent.endswith(":/"):  # The output is a whole bucket, so there is no place beside it.
        return f"{parent}/{name}/.scratch"
    return f"{parent}/.{name}.scratch"


def _is_own(path: str | Path) -> bool:
    """Return whether a path lies in the client's scratch, which holds Items and results with no folder."""
    return any(part.startswith(PREFIX) for part in Path(path).parts)


def _remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)
