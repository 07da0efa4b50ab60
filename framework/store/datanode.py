"""Runs a worker's share of the store. Work that touches the disk or waits is done in separate threads.

The node regularly checks in: it tells the master what has changed on its disk, and gets orders in reply. A
worker that drains is about to leave, and its last copies are the blobs that no worker which stays has.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from framework.net.caller import Caller
from framework.net.client import Client
from framework.net.transport import Endpoint
from framework.protocol import store_messages as messages
from framework.protocol.messages import Body, Envelope, Heartbeat, Peer, ServiceReply, reply_to
from framework.protocol.store_messages import Absent, CopyOrder, Holder, StoreReply, StoreRequest, encode
from framework.protocol.token import Token
from framework.roles.metadata.disk import is_good_copy
from framework.roles.session import Session
from framework.store.client import Store
from framework.store.copier import Copier
from framework.store.directory import BlobDirectory
from framework.store.inventory import Inventory
from framework.store.relay import pass_on
from framework.store.remote import ClusterLink, send_request

CHECK_IN_S = 1.0
HURRY_S = 0.05  # the pause between check-ins while there is more to report
DRAINING_S = 0.2  # the pause between check-ins during a drain
FIRST_COUNT_S = 2.0  # how long a leaving worker waits for the master to count its last copies
RECOUNT_S = 0.5  # the same wait if it has had a count before. It must fit in the last second of a drain.
SCRUB_S = 0.001  # the processor time for scrubbing after each check-in
BUSY_EVERY_S = 1.0
THREADS = 8

_decode = msgspec.msgpack.Decoder[messages.WorkerRequest](messages.WorkerRequest).decode


class LastCopies(NamedTuple):
    """Says how many files only a draining worker holds, and where."""

    files: int
    certain: bool  # If no master has counted them, all the worker's files may be last copies.
    folder: str


class DataNode:
    """Serves a worker's blobs, tells the master what it holds, and makes the copies that it orders."""

    def __init__(
        self, me: Peer, folder: Path, secret: bytes, endpoint: Endpoint, log: Callable[[str, str], None]
    ) -> None:
        self.gauges: dict[str, int] = {}
        self._me, self._secret, self._endpoint, self._log = me, secret, endpoint, log
        self._directory = BlobDirectory.of(folder)
        self._holder = Holder(me.id, me.host, me.address, self._directory.folder)
        self._link = ClusterLink(lambda: Client(Token(secret, (me.address,))))
        self._pool = ThreadPoolExecutor(THREADS)
        self._serving: dict[tuple[str, int], Envelope] = {}  # requests in progress, by sender and number
        self._busy_at = 0.0  # when their senders were last told to go on waiting
        self._master: str | None = None
        self._copying: Future[int] | None = None
        self._complaint = ""
        self._draining = self._waits_for_a_worker = self._leaving = False
        self._held_at_drain = 0
        self._last_copies: int | None = None  # as a master last counted them
        self._counted_finally = threading.Event()
        self._wake, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_in_touch, daemon=True)
        self._thread.start()

    def tick(self, session: Session | None, now: float) -> None:
        """Follow the worker to its current master, and tell waiting clients that their answers are coming."""
        master = session.peer.address if session else None
        if master != self._master:
            self._master = master
            self._wake.set()
        if now - self._busy_at > BUSY_EVERY_S:  # A slow disk must not look like a dead worker.
            self._busy_at = now
            for envelope in self._serving.values():
                self._reply(envelope, Heartbeat())

    def check_in_now(self) -> None:
        """Check in without waiting for the next turn."""
        self._wake.set()

    def drain(self, *, waits_for_a_worker: bool) -> None:
        """Begin to hand the blobs over to the workers that stay.

        `waits_for_a_worker` asks the master not to let it leave while there is none to take its last copies.
        """
        with suppress(OSError):
            self._held_at_drain = len([name for name in self._directory.names() if is_good_copy(name)])
        self._waits_for_a_worker = waits_for_a_worker
        self._draining = True
        self._wake.set()

    def last_copies(self) -> LastCopies:
        """Return what would be lost if this draining worker never came back."""
        if self._last_copies is None:
            return LastCopies(self._held_at_drain, certain=False, folder=self._directory.folder)
        return LastCopies(self._last_copies, certain=True, folder=self._directory.folder)

    def count_finally(self) -> LastCopies:
        """Tell the master that this worker leaves now, and wait a moment for its count of last copies.

        Of two holders that leave together, the one that the master hears second learns that it is the last.
        """
        self.drain(waits_for_a_worker=False)
        self._leaving = True
        self._wake.set()
        if self._master and self._held_at_drain:
            self._counted_finally.wait(FIRST_COUNT_S if self._last_copies is None else RECOUNT_S)
        return self.last_copies()

    def serve(self, envelope: Envelope, payload: bytes) -> None:
        """Answer a request in another thread. One that is sent again meanwhile is answered once."""

        def answer() -> None:
            reply = ServiceReply(encode(self._directory.answer(_decode(payload))))
            self._endpoint.post(lambda: self._reply(self._serving.pop(key), reply))

        key = (envelope.sender.id, envelope.number)
        if key not in self._serving:
            self._pool.submit(answer)
        self._serving[key] = envelope

    def relay(self, payload: bytes, stopped: threading.Event) -> bytes:
        """Pass on a task's request and return the reply. It runs in the thread of the task's slot."""
        return pass_on(partial(self._link.ask, stopped=stopped), payload)

    def ask(self, address: str, request: StoreRequest) -> StoreReply:
        """Send a request for this node's Copier, whose Link it is. Closing the node ends the wait."""
        return self._link.ask(address, request, self._closing)

    def close(self) -> None:
        """Stop its threads, and close its connections."""
        self._closing.set()
        self._wake.set()
        self._thread.join()
        self._pool.shutdown(cancel_futures=True)
        self._link.close()

    def _reply(self, request: Envelope, body: Body) -> None:
        self._endpoint.send(reply_to(request, self._me, body))

    def _keep_in_touch(self) -> None:
        """Check in with the master and scrub a little, again and again until the node closes.

        To scrub is to read the stored blobs in search of damage.
        """
        inventory = Inventory(self._holder)
        scrub = inventory.scrub()
        with closing(Caller(self._secret)) as caller:
            while not self._closing.is_set():
                self._wake.clear()
                pause_s = DRAINING_S if self._draining else CHECK_IN_S
                try:
                    if master := self._master:
                        pause_s = self._check_in(inventory, caller, master)
                except (Absent, OSError) as error:
                    inventory.start_again()
                    if isinstance(error, OSError):
                        self._complain(f"cannot keep the store in {self._directory.folder}: {error.strerror}")
                until = time.thread_time() + SCRUB_S
                while time.thread_time() < until:
                    has_ended_a_round = next(scrub)
                    if has_ended_a_round:
                        break
                self._wake.wait(pause_s)

    def _check_in(self, inventory: Inventory, caller: Caller, master: str) -> float:
        """Tell the master what has changed, and obey it. Returns how long to pause until the next time."""
        leaving = self._leaving
        copying = bool(self._copying and not self._copying.done())
        report = replace(
            inventory.report(),
            copying=copying,
            draining=self._draining,
            waits_for_a_worker=self._waits_for_a_worker,
        )
        commands = send_request(caller, master, report, self._closing)
        # The node is not the master, or not ready, so it has not taken the report in.
        if not isinstance(commands, messages.Commands):
            inventory.start_again()
            return HURRY_S
        inventory.obey(commands)
        if space := commands.space:
            self.gauges = {
                "store_blobs": space.blobs,
                "store_bytes": space.stored_bytes + space.derived_bytes,
            }
        if commands.copy:
            self._copying = self._pool.submit(self._copy, commands.copy)
            self._copying.add_done_callback(self._ask_for_more)
        # The master's count of last copies is used only once it has heard of all that is here.
        if report.more or commands.start_again:
            return HURRY_S
        if report.draining:
            self._last_copies = commands.last_copies
        if leaving:
            self._counted_finally.set()
        return DRAINING_S if report.draining else CHECK_IN_S

    def _copy(self, orders: tuple[CopyOrder, ...]) -> int:
        """Make a batch of copies, and return how many succeeded."""
        copier = Copier(Store(self, self._me.address), self._holder, self._closing, self._complain)
        if copied := copier.run(orders):
            self._log(f"store: copied {copied} of the files that were short of copies", "INFO")
        return copied

    def _ask_for_more(self, batch: Future[int]) -> None:
        """Check in at once after a batch, unless it failed and would only be ordered again."""
        if not batch.cancelled() and not batch.exception() and batch.result():
            self._wake.set()

    def _complain(self, line: str) -> None:
        """Log a warning, unless it is the same as the last one."""
        if line != self._complaint:
            self._complaint = line
            self._log(line, "WARNING")
