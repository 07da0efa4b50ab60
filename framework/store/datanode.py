"""The store's share of a worker. All that touches the disk or waits runs in threads of its own."""

import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from framework import store_messages as messages
from framework.messages import Body, Envelope, Heartbeat, Peer, Return, reply_to
from framework.net.caller import Caller
from framework.net.client import Client
from framework.net.transport import Endpoint
from framework.roles.metadata.placement import has_room
from framework.roles.session import Session
from framework.store.client import Store
from framework.store.directory import FOLDER, BlobDirectory, offline_holder
from framework.store.inventory import Inventory
from framework.store.relay import pass_on
from framework.store.remote import ClusterLink, call
from framework.store.upload import Sender
from framework.store_messages import Absent, Entry, Holder, StoreError, StoreReply, StoreRequest, encode
from framework.token import Token

CHECK_IN_S = 1.0
HURRY_S = 0.05
DRAINING_S = 0.2
SCRUB_S = 0.001  # of processor time at each check-in
BUSY_EVERY_S = 1.0
THREADS = 8

_decode = msgspec.msgpack.Decoder[messages.WorkerRequest](messages.WorkerRequest).decode


class DataNode:
    def __init__(
        self, me: Peer, folder: Path, secret: bytes, endpoint: Endpoint, log: Callable[[str, str], None]
    ) -> None:
        self.gauges: dict[str, int] = {}
        self._me, self._secret, self._endpoint, self._log = me, secret, endpoint, log
        self._directory, self._nodes = BlobDirectory.of(folder), folder.parent
        self._holder = Holder(me.id, me.host, me.address, self._directory.folder)
        self._link = ClusterLink(lambda: Client(Token(secret, (me.address,))))
        self._pool = ThreadPoolExecutor(THREADS)
        self._serving: dict[tuple[str, int], Envelope] = {}
        self._busy_at = 0.0
        self._master: str | None = None
        self._copying: Future[None] | None = None
        self._complaint = ""
        self._draining = False
        self._wake, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_in_touch, daemon=True)
        self._thread.start()

    def tick(self, session: Session | None, now: float) -> None:
        if (master := session.peer.address if session else None) != self._master:
            self._master = master
            self._wake.set()
        if now - self._busy_at > BUSY_EVERY_S:  # so that a slow disk does not look like a dead worker
            self._busy_at = now
            for envelope in self._serving.values():
                self._reply(envelope, Heartbeat())

    def drain(self) -> None:
        self._draining = True
        self._wake.set()

    def serve(self, envelope: Envelope, payload: bytes) -> None:
        def answer() -> None:
            reply = Return(encode(self._directory.answer(_decode(payload))))
            self._endpoint.post(lambda: self._reply(self._serving.pop(key), reply))

        key = (envelope.sender.id, envelope.number)
        if key not in self._serving:
            self._pool.submit(answer)
        self._serving[key] = envelope

    def relay(self, payload: bytes, stopped: threading.Event) -> bytes:
        """For a task, in its slot's thread."""
        return pass_on(partial(self._link.ask, stopped=stopped), payload)

    def ask(self, address: str, request: StoreRequest) -> StoreReply:
        """Makes this a Link for its own repairs, whose requests are given up when it closes."""
        return self._link.ask(address, request, self._closing)

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        self._thread.join()
        self._pool.shutdown(cancel_futures=True)
        self._link.close()

    def _reply(self, request: Envelope, body: Body) -> None:
        self._endpoint.send(reply_to(request, self._me, body))

    def _keep_in_touch(self) -> None:
        inventory = Inventory(self._holder)
        scrub = inventory.scrub()
        with closing(Caller(self._secret)) as caller:
            while not self._closing.is_set():
                self._wake.clear()
                pause_s = DRAINING_S if self._draining else CHECK_IN_S
                try:
                    if self._master and self._check_in(inventory, caller, self._master):
                        pause_s = HURRY_S
                except (Absent, OSError) as error:
                    inventory.start_again()
                    if isinstance(error, OSError):
                        self._complain(f"cannot keep the store in {self._directory.folder}: {error.strerror}")
                until = time.thread_time() + SCRUB_S
                while time.thread_time() < until and not next(scrub):
                    pass
                self._wake.wait(pause_s)

    def _check_in(self, inventory: Inventory, caller: Caller, master: str) -> bool:
        """Returns whether there is more to say."""
        copying = bool(self._copying and not self._copying.done())
        report = replace(inventory.report(), copying=copying, draining=self._draining)
        commands = call(caller, master, report, self._closing)
        if not isinstance(commands, messages.Commands):
            inventory.start_again()
            return True
        inventory.obey(commands)
        if space := commands.space:
            self.gauges = {
                "store_blobs": space.blobs,
                "store_bytes": space.stored_bytes + space.derived_bytes,
            }
        if commands.copy:
            self._copying = self._pool.submit(self._copy, commands.copy)
        return report.more or commands.start_again

    def _copy(self, orders: tuple[tuple[Entry, tuple[Holder, ...]], ...]) -> None:
        sender, copied = Sender(Store(self, self._me.address)), 0
        neighbours = [offline_holder(folder) for folder in self._nodes.glob(f"worker-*/{FOLDER}")]
        for entry, holders in orders:
            sources = holders or [each for each in neighbours if Path(each.folder, entry.blob).exists()]
            if not sources or sender.failed or self._closing.is_set():
                continue
            # Jobs and the journal may share this disk, and nobody asked for it to be filled.
            if holders and not has_room(shutil.disk_usage(self._directory.folder).free, entry.size_bytes):
                self._complain(
                    f"store: {self._directory.folder} is too full for files that are short of copies"
                )
                continue
            with suppress(StoreError):  # the master will order it again
                sender.copy(entry.blob, sources, [self._holder])
                copied += 1
        sender.flush()
        if sender.failed:
            self._complain(str(sender.failed[self._holder]))
        elif copied:
            self._log(f"store: copied {copied} of the files that were short of copies", "INFO")
            self._wake.set()

    def _complain(self, line: str) -> None:
        if line != self._complaint:
            self._complaint = line
            self._log(line, "WARNING")
