"""The cluster engine: a client of a master."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from framework.errors import ClusterError
from framework.home.folders import Home
from framework.home.scratch import sweep_after_jobs
from framework.net.client import Client, NoMaster
from framework.net.server import Server
from framework.plan import MAX_PLAN_BYTES, Demand, Plan
from framework.protocol.messages import Cancel, Submit, Watch
from framework.protocol.orders import Serve
from framework.protocol.token import Token
from framework.system.limits import usable_cores
from framework.views import JobView
from mapreduce.engines import Engine, Show
from mapreduce.engines.needs import holders_among
from mapreduce.sizes import count_of

START_MASTER = "run `make master` or `mapreduce master`"
PROBE_S = 2.0
RECENT_JOBS = 20
SUBMIT_S = 60.0
MASTERLESS_S = 600.0  # how long to wait with no master, so that someone has time to restart it
_NO_OUTPUT = 1 << 62  # as a Watch's cursor, where what the tasks printed is of no interest
_SLICE_S = 3.0  # the patience of each request in `follow`: enough to doubt a silent master and find the next


def connect(token: str | None = None) -> Client:
    """Return a client of the cluster that the token names, or else of the one in this machine's home."""
    if token:
        return Client(Token.parse(token))
    home = Home()
    if not (secret := home.secret()):
        raise NoMaster(f"No cluster has run in {home.path}. To start one, {START_MASTER}.")
    return Client(Token(secret, ()), home.addresses)


def home_engine(scratch: str | os.PathLike[str] | None) -> "ClusterEngine | None":
    """Return an engine for this home's cluster, or None if it has only workers and they have no master."""
    # With a master or backup running here, a leader is worth the full wait. Otherwise a short probe decides.
    if Home().alive("member"):
        return ClusterEngine(connect(), scratch)
    try:
        return ClusterEngine(connect(), scratch, PROBE_S)
    except NoMaster:
        return None


class ClusterEngine(Engine):
    """Submits a job to a master, follows it through takeovers, and serves files to its workers."""

    name = "cluster"
    outlives_client = True
    max_plan_bytes = MAX_PLAN_BYTES

    def __init__(
        self, client: Client, scratch: str | os.PathLike[str] | None = None, patience_s: float = 10
    ) -> None:
        self.client, self._scratch = client, scratch
        self._plan: Plan | None = None
        self._server: Server | None = None
        self._cancelled = threading.Event()
        try:
            self.cluster = client.status(jobs=False, patience_s=patience_s)
        except BaseException:
            client.close()
            raise

    def describe(self) -> str:
        workers = self.cluster.workers
        slots = count_of(sum(worker.slots for worker in workers), "slot")
        return f"on the cluster at {self.cluster.master.address}: {count_of(len(workers), 'worker')}, {slots}"

    def slots(self) -> int:
        return sum(worker.slots for worker in self.cluster.workers) or usable_cores()

    def slot_bytes(self) -> int | None:
        """Return the memory for each slot of the smallest worker, or None if none has reported its memory."""
        gauged = (worker for worker in self.cluster.workers if "memory_bytes" in worker.gauges)
        return min((worker.gauges["memory_bytes"] // worker.slots for worker in gauged), default=None)

    def holders(self, demand: Demand) -> int:
        return holders_among(demand, ((worker.slots, worker.resources) for worker in self.cluster.workers))

    def hosts(self) -> dict[str, tuple[str, ...]]:
        """Return the ids of the workers on each machine."""
        workers = self.cluster.workers
        return {host: tuple(w.id for w in workers if w.host == host) for host in {w.host for w in workers}}

    def store_token(self) -> str:
        """Return the token by which the job reaches this cluster's store."""
        members = (self.cluster.master, *self.cluster.backups)
        return Token(self.client.token.secret, tuple(node.address for node in members)).text()

    def scratch_root(self) -> Path:
        return Home().scratch_root(self._scratch)

    def start(self, plan: Plan, serve: Serve) -> None:
        self._job, self._plan, self._view = plan.job, plan, JobView.at_start(plan)
        self._server = Server(self.client.token.secret, plan.job, serve)
        self.client.request(Submit(plan), SUBMIT_S)

    def withdraw(self) -> None:
        """Cancel a job that `start` may have submitted, and that nobody is going to follow."""
        if not self._plan:
            return
        job = self._plan.job
        try:
            self.client.request(Cancel(job), PROBE_S)
        except ClusterError:
            print(f"If a master has taken the job, stop it with `mapreduce kill {job}`.", file=sys.stderr)

    def attach(self, job: str) -> JobView | None:
        """Take up a job that another process submitted. Return None if the master does not know it."""
        self._job = job
        update = self.client.request(Watch(job, cursor=_NO_OUTPUT)).update
        return update.job if update else None

    def unfinished_jobs(self) -> Iterator[JobView]:
        """Yield the last few jobs that failed or were cancelled, with their attempts, the latest first."""
        jobs = [job for job in self.client.status().jobs if job.state in ("failed", "cancelled")]
        for job in reversed(jobs[-RECENT_JOBS:]):
            if update := self.client.request(Watch(job.id, cursor=_NO_OUTPUT, attempts=True)).update:
                yield update.job

    def follow(self, show: Show) -> JobView:
        """Wait for the job to end, passing each update to `show`, and return its last view.

        If the master is lost, this waits up to MASTERLESS_S for another. It also sends the request that
        `cancel` has asked for.
        """
        cursor, heard_at = 0, time.monotonic()
        warned = cancel_sent = False
        while True:
            try:
                if self._cancelled.is_set() and not cancel_sent:
                    self.client.request(Cancel(self._job), _SLICE_S)
                    cancel_sent = True
                update = self.client.request(Watch(self._job, cursor, wait=True), _SLICE_S).update
                # A master that led the other side of a network split does not know the job.
                if update is None and self._plan:
                    self.client.request(Submit(self._plan), SUBMIT_S)
                    cancel_sent = False
                    continue
            except NoMaster:
                if time.monotonic() - heard_at > MASTERLESS_S:
                    raise ClusterError(
                        f"No master has answered for {MASTERLESS_S:g} s. Job {self._job} is in the journal, "
                        f"and goes on when one starts; follow it with `mapreduce wait {self._job}`."
                    ) from None
                if not warned:
                    warned = True
                    print(f"Waiting for a master. If there is no backup, {START_MASTER}.", file=sys.stderr)
                continue
            if update is None:
                raise ClusterError(f"The master no longer knows job {self._job}.")
            cursor, heard_at, warned = update.cursor, time.monotonic(), False
            if self._server:
                self._server.reach(update.workers)
            self._view = update.job
            show(update)
            if update.job.state != "running":
                with suppress(ClusterError):
                    sweep_after_jobs(self.scratch_root(), self._has_ended)
                return update.job

    def _has_ended(self, job: str) -> bool:
        """Return whether a job has ended. One that this master does not know may be another's."""
        update = self.client.request(Watch(job, cursor=_NO_OUTPUT), PROBE_S).update
        return update is not None and update.job.has_ended

    def cancel(self) -> None:
        self._cancelled.set()  # `follow` sees this, and tells the master.

    def close(self) -> None:
        with closing(self.client):
            if self._server:
                self._server.close()
