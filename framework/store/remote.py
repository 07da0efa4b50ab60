"""Sends the store's requests over the network, to a running cluster's master and workers."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from framework.errors import START_A_MASTER, ClusterError
from framework.net.caller import PATIENCE_S, Caller, Unreachable
from framework.net.client import CONNECT_S, DOUBT_S, Client, MasterRpc
from framework.protocol import store_messages as messages
from framework.protocol.messages import Body, ServiceReply, ServiceRequest
from framework.protocol.store_messages import (
    MASTER,
    SERVICE,
    Absent,
    NoService,
    StoreError,
    StoreReply,
    StoreRequest,
)

SILENCE_S = 3.0  # After this, another holder is tried or another master is looked for.
TAKEOVER_S = 30.0  # how long a request waits for some master to serve it
RETRY_S = 0.05


def send_request(
    caller: Caller, address: str, request: StoreRequest, stopped: threading.Event | None = None
) -> StoreReply:
    """Send a request to one node, and return its reply. Raises Absent if the node does not answer."""
    patience_s = PATIENCE_S if isinstance(request, messages.Put) else SILENCE_S
    try:
        body = caller.ask(address, ServiceRequest(SERVICE, messages.encode(request)), stopped, patience_s)
    except Unreachable as error:
        raise Absent(f"the node at {address} {error}") from None
    assert isinstance(body, ServiceReply)
    return messages.decode_reply(body.payload)


class ClusterLink:
    """Reaches a running cluster's store. Any number of threads may use it, each with its own connection."""

    def __init__(self, connect: Callable[[], Client]) -> None:
        self._connect = connect
        self._idle: deque[Client] = deque()

    def ask(self, address: str, request: StoreRequest, stopped: threading.Event | None = None) -> StoreReply:
        """Send a request, and return its reply. With `stopped`, it waits for a master until that is set."""
        try:
            client = self._idle.pop()
        except IndexError:
            client = self._connect()
        try:
            if address == MASTER:
                rpc = _StoreRpc(client, request, patient=stopped is not None)
                rpc.run(stopped)
                assert rpc.reply
                return rpc.reply
            return send_request(client.caller, address, request, stopped)
        finally:
            self._idle.append(client)

    def has_master(self, patience_s: float) -> bool:
        """Return whether a master answers within this time."""
        client = self._connect()
        self._idle.append(client)
        with suppress(ClusterError):
            return bool(client.status(jobs=False, patience_s=patience_s))
        return False

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


class _StoreRpc(MasterRpc):
    """One request to the store's master, which is also repeated while the master answers Later (not ready).

    A `patient` one, as a task makes, waits without end while there is no master. It still gives up on a
    master that keeps answering Later, as one does that lacks a majority of the members.
    """

    resend_s = SILENCE_S

    def __init__(self, client: Client, request: StoreRequest, *, patient: bool) -> None:
        super().__init__(client, ServiceRequest(SERVICE, messages.encode(request)), TAKEOVER_S)
        self.reply: StoreReply | None = None
        self._is_change, self._patient = isinstance(request, messages.Change), patient
        self._problem = "The master is not ready to serve the store. Try again."
        self._unanswered, self._answered_at = 0, time.monotonic()

    def send(self, address: str) -> None:
        """Send the request once, and count it as unanswered until a Later says that it changed nothing."""
        self._unanswered += 1
        super().send(address)

    def receive(self) -> Body | None:
        """Wait for a moment, and return the reply. None means that there is none yet, or only a Later."""
        body = super().receive()
        if not isinstance(body, ServiceReply):
            return None
        self.reply = messages.decode_reply(body.payload)
        if not isinstance(self.reply, messages.Later):
            return body
        self._problem = self.reply.reason or self._problem
        self.sent_to = None  # This has the request sent again.
        self._unanswered -= 1
        self._answered_at = time.monotonic()
        self.client.forget_master()  # A backup answers Later too.
        time.sleep(RETRY_S)
        return None

    def is_hopeless(self) -> bool:
        """Return whether to give up. That depends on whether any node has answered, and how lately."""
        silent_s = time.monotonic() - self._answered_at
        if not self.client.heard:
            return self.client.is_refused() or (silent_s > CONNECT_S and not self._patient)
        if silent_s < SILENCE_S + DOUBT_S:  # An answer that may be on its way is awaited.
            return bool(self.reply) and not self.sent_to and super().is_hopeless()
        self._problem = f"No master has answered for {TAKEOVER_S:g} s. {START_A_MASTER}"
        if self._patient:
            # Time with no master does not count against its patience.
            self.waiting_since = time.monotonic()
        return super().is_hopeless()

    def failure(self) -> StoreError:
        """Return the error to raise on giving up, with a warning if a change may have been made."""
        if not self.client.heard:
            return StoreError(str(self.client.failure(CONNECT_S)))
        if self._is_change and self._unanswered > 0:
            doubt = "A master may have made this change before it fell silent, so look before you repeat it."
            return NoService(f"{self._problem} {doubt}")
        return NoService(self._problem)
