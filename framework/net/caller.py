"""Requests to one node at a time, from a thread that can wait for the reply."""

import os
import threading
import time
from itertools import count

from framework.net.rpc import Rpc
from framework.net.transport import Endpoint, HungUp, Refused
from framework.protocol.messages import NO_EPOCH, Body, Envelope, Heartbeat, Peer, Send

PATIENCE_S = 8.0
RESEND_S = 3.0
_POLL_S = 0.1


class Unreachable(Exception):
    """A node gave no reply. The message continues a sentence about it, as in "does not answer"."""


class Caller:
    """Sends requests to nodes and waits for their replies.

    It connects outward and does not listen. Requests must be safe to repeat.
    """

    def __init__(self, secret: bytes) -> None:
        self.endpoint = Endpoint(secret)
        self._me = Peer(id=os.urandom(3).hex(), kind="client", address="")
        self.numbers = count(1)

    def send(self, address: str, body: Body, number: int = 0) -> None:
        """Send a message without waiting. A reply to it will have the same `number`."""
        self.endpoint.send(Send(address, Envelope(self._me, NO_EPOCH, body, number=number)))

    def ask(
        self, address: str, body: Body, stopped: threading.Event | None = None, patience_s: float = PATIENCE_S
    ) -> Body:
        """Send a request and return its reply.

        Raises Unreachable if the node hangs up, refuses or is silent for `patience_s`, or once `stopped` is
        set.
        """
        self.endpoint.poll(-1)  # Whatever has arrived since the last request is not about this one.
        return _NodeRpc(self, address, body, patience_s).run(stopped)

    def close(self) -> None:
        self.endpoint.close()


class _NodeRpc(Rpc[Body]):
    """One request to a node whose address is known."""

    resend_s = RESEND_S

    def __init__(self, caller: Caller, address: str, body: Body, patience_s: float) -> None:
        super().__init__(patience_s)
        self._caller, self._address, self._body = caller, address, body
        self._number = next(caller.numbers)

    def destination(self) -> str:
        return self._address

    def send(self, address: str) -> None:
        self._caller.send(address, self._body, self._number)

    def receive(self) -> Body | None:
        """Wait for a moment, and return the reply, or None if it has not come. May raise Unreachable."""
        for arrival in self._caller.endpoint.poll(_POLL_S):
            match arrival:
                case Envelope(body=Heartbeat()) if arrival.number == self._number:  # The node is at work.
                    self.sent_at = self.waiting_since = time.monotonic()
                case Envelope() if arrival.number == self._number:
                    return arrival.body
                case HungUp() if arrival.address == self._address:
                    raise Unreachable("hung up")
                case Refused() if arrival.address == self._address:
                    raise Unreachable(f"refused: {arrival.reason}")
        return None

    def failure(self) -> Unreachable:
        return Unreachable("does not answer")
