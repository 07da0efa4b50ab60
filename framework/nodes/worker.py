"""The node that runs tasks and holds a share of the store.

On SIGTERM it **drains**: within a time of grace, it hands what it holds over to other workers. Its **last
copies** are the stored files of which no worker that stays has a copy.
"""

import os
import shutil
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress

import msgspec
import psutil

from framework.errors import ClusterError
from framework.executor.devices import Devices
from framework.executor.executor import Executor
from framework.executor.template import Template
from framework.home.scratch import Scratch
from framework.nodes.exchange import Exchange, read_pieces
from framework.nodes.node import Node
from framework.plan import MAX_PLAN_BYTES, Failure, TaskResult
from framework.protocol.messages import CheckInNow, Envelope, Fetch, Offer, Peer, ServiceReply, ServiceRequest
from framework.protocol.orders import Printed, Release, Report
from framework.protocol.store_messages import SERVICE
from framework.roles.effects import Effect, Execute
from framework.roles.worker import WorkerRole
from framework.store.datanode import DataNode, LastCopies
from framework.system import clock
from framework.system.limits import default_slots, usable_memory_bytes
from framework.system.resources import find_resources

GRACE_S = 25.0
EXIT_S = 1.0  # of the grace, for ending the tasks and clearing the scratch
MASTERLESS_S = 2.0  # A drain waits this long for a failover.
GAUGE_EVERY_S = 2.0
PRINTED_BYTES_PER_S = 4 << 20  # What tasks print passes through the master, which must not drown in it.


class WorkerNode(Node):
    """Runs attempts in task processes, and serves their blocks to other workers."""

    kind = "worker"
    role: WorkerRole

    def __init__(
        self,
        *,
        bind: str | None = None,
        port: int | None = None,
        join: str | None = None,
        slots: int | None = None,
        scratch: str | os.PathLike[str] | None = None,
        grace: float = GRACE_S,
        resources: Mapping[str, int] | None = None,
    ) -> None:
        self._resources = find_resources(resources)
        super().__init__(bind=bind, port=port, join=join)
        self._slots = slots or default_slots()
        self._scratch_root = self.home.scratch_root(scratch)
        self._gauged_at = 0.0
        self._grace_s = grace
        self._leave_at: float | None = None
        self._master_seen_at = float("-inf")
        self._signalled = self._warned = False
        self._awaits_takers = False  # While it drains, it waits for others to take its last copies.
        self._left_with: LastCopies | None = None

    def __call__(self) -> None:
        self.run()
        self.check_last_copies()

    def interrupt(self) -> None:
        """Leave at once, with no drain. SIGINT does this."""
        self._signalled = True
        self.stop()

    def terminate(self) -> None:
        """Begin to drain, on SIGTERM. A worker that drains already, or has never joined, leaves at once."""
        if self._leave_at is None and self.joined.is_set():
            self._signalled = True
            self._leave_at = clock.now() + self._grace_s - EXIT_S
        else:
            self.interrupt()

    def check_last_copies(self) -> None:
        """Raise ClusterError if a signal has made this worker leave with files that no other worker has."""
        left = self._left_with
        if not (left and left.files) or self._home_serves_the_store():
            return
        files = "1 stored file" if left.files == 1 else f"{left.files:,} stored files"
        if left.certain:
            what = f"This worker has left with the last copy of {files}."
        else:
            what = f"No master answered, so this worker may have left with the last copy of up to {files}."
        raise ClusterError(
            f"{what} The data stays in {left.folder}, and the cluster cannot read it until a worker runs "
            f"there again. Start one with MAPREDUCE_HOME={self.home.path}. To remove it for good, send it "
            "SIGTERM while a master and another worker run, with a --grace that is long enough."
        )

    def _home_serves_the_store(self) -> bool:
        """Return whether the whole cluster lived in this home and has stopped.

        Commands then use the store in the home with no node running, so no file is out of reach.
        """
        ours = {state.id for state in self.home.states("member")}
        return ours.issuperset(self.role.members) and not self.home.alive("member")

    def _open(self, me: Peer, addresses: list[str], cleanup: ExitStack) -> WorkerRole:
        """Make the scratch, the data node and the executor, and return the worker's role."""
        scratch = Scratch(self._scratch_root)
        cleanup.callback(scratch.remove)
        template = cleanup.enter_context(closing(Template()))
        self._data_node = DataNode(me, self.folder.path, self.secret, self.endpoint, self.log)
        cleanup.callback(self._data_node.close)
        self._exchange = Exchange(me, self.secret, self.endpoint, {SERVICE: self._data_node.relay})
        cleanup.callback(self._exchange.close)
        name = f"{me.id} on {me.host}"
        amounts, devices = self._resources.amounts, Devices(lambda: self._resources.gpus)
        self._executor = Executor(
            name, me.address, scratch.path, template, self._exchange, self._report, devices
        )
        cleanup.callback(self._executor.close)
        return WorkerRole(
            self._election(me, addresses), time.time_ns(), self.folder.state.members, self._slots, amounts
        )

    def _report(self, report: Report) -> None:
        """Pass a report from a slot's thread to the role, in the node's own thread."""
        if isinstance(report, TaskResult) and len(msgspec.msgpack.encode(report)) > MAX_PLAN_BYTES:
            # The master drops messages this large, and the result would be in every later Join too.
            excess = f"more than {MAX_PLAN_BYTES >> 20} MB of counters or further tasks"
            report = Failure(
                report.attempt, "fatal", f"Job failed in {report.attempt.stage}: a task gave {excess}."
            )
        self.endpoint.post(lambda: self.apply(self.role.report(report)))
        if isinstance(report, Printed):
            time.sleep(len(report.output) / PRINTED_BYTES_PER_S)

    def _carry_out(self, effect: Effect) -> None:
        """Give an order to the executor, which is the one effect that only a worker has."""
        assert isinstance(effect, Execute)
        self._executor.execute(effect.order)
        if isinstance(effect.order, Release) and effect.order.before_generation is None:
            self._exchange.forget(effect.order.job)

    def _receive(self, envelope: Envelope) -> None:
        """Serve blocks, stored files and clients' messages here, and pass all other envelopes to the role."""
        match envelope.body:
            case Fetch() as fetch:
                self._exchange.answer(envelope, read_pieces(fetch, self._executor), fetch.link_bytes_per_s)
            case Offer(job=job) if job in self.role.jobs:
                self._exchange.offered(job, envelope.sender.address)
            case ServiceRequest() as call if call.service == SERVICE:
                self._data_node.serve(envelope, call.payload)
            case ServiceReply(payload=payload):
                self._exchange.returned(envelope.number, payload)
            case CheckInNow():
                self._data_node.check_in_now()
                super()._receive(envelope)  # It is numbered, so the session must see it too.
            case _:
                super()._receive(envelope)

    def _tick(self, now: float) -> None:
        """Go on with any drain, run the data node, and measure memory and disk when that is due."""
        if self.role.session:
            self._master_seen_at = now
        if self._leave_at is not None:
            self._drain(self._leave_at, now)
        self._data_node.tick(self.role.session, now)
        if now - self._gauged_at > GAUGE_EVERY_S:
            self._gauged_at, self.role.gauges = now, self._gauges()

    def _drain(self, leave_at: float, now: float) -> None:
        """Take the drain a step further, and stop once time is up or there is no master to wait for."""
        if now > leave_at:
            self.stop()
            return
        if not self.role.draining:
            self.apply(self.role.drain())
            # A machine with a journal is meant to come back. Any other may be about to lose its disk.
            self._awaits_takers = not self.home.nodes("member")
            self._data_node.drain(waits_for_a_worker=self._awaits_takers)
        last = self._data_node.last_copies()
        if last.files and last.certain and not self._warned:
            self._warned = True
            self.log(f"last copies of stored files to hand over in {leave_at - now:.0f} s: {last.files:,}")
        has_no_master = now > self._master_seen_at + MASTERLESS_S
        must_hand_over = self._awaits_takers and last.files
        if has_no_master and not must_hand_over:
            self.stop()

    def _leave(self) -> None:
        """Tell the master that this worker is stopping. After a signal, first count its last copies."""
        is_leaving_for_good = self._signalled and self._stopping  # It also leaves in order to join anew.
        if is_leaving_for_good:
            self._left_with = self._data_node.count_finally()
        super()._leave()

    def _gauges(self) -> dict[str, int]:
        """Return the figures for memory and disk that go with each heartbeat."""
        memory_bytes = usable_memory_bytes()
        free_bytes = min(memory_bytes, psutil.virtual_memory().available)
        gauges = {"memory_bytes": memory_bytes, "memory_free_bytes": free_bytes}
        with suppress(OSError):  # The scratch has vanished, which the next task will report or repair.
            disk = shutil.disk_usage(self._scratch_root)
            gauges |= {"disk_bytes": disk.total, "disk_free_bytes": disk.free}
        return gauges | self._data_node.gauges
