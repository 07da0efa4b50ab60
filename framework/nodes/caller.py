"""Request and reply, for a thread that can wait."""

import os
import threading
import time
from itertools import count

from framework.messages import NO_EPOCH, Body, Heartbeat, Letter, Peer, Send
from framework.transport import Endpoint, HungUp, Refused

PATIENCE_S = 8.0
RESEND_S = 3.0
_POLL_S = 0.1


class Unreachable(Exception):
    pass


class Caller:
    """It connects outward and does not listen. Requests must be safe to repeat."""

    def __init__(self, secret: bytes) -> None:
        self.endpoint = Endpoint(secret)
        self._me = Peer(os.urandom(3).hex(), "client", "")
        self._numbers = count(1)

    def send(self, address: str, body: Body, number: int | None = None) -> int:
        number = next(self._numbers) if number is None else number
        self.endpoint.send(Send(address, Letter(self._me, NO_EPOCH, body, number=number)))
        return number

    def ask(
        self, address: str, body: Body, stopped: threading.Event | None = None, patience_s: float = PATIENCE_S
    ) -> Body:
        self.endpoint.poll(-1)  # whatever happened since the last request is not about this one
        number, started_at = self.send(address, body), time.monotonic()
        sent_at = started_at
        while time.monotonic() - started_at < patience_s and not (stopped and stopped.is_set()):
            for arrival in self.endpoint.poll(_POLL_S):
                match arrival:
                    case Letter(body=Heartbeat()) if arrival.number == number:  # it is working on it
                        started_at = sent_at = time.monotonic()
                    case Letter() if arrival.number == number:
                        return arrival.body
                    case HungUp() if arrival.address == address:
                        raise Unreachable("hung up")
                    case Refused() if arrival.address == address:
                        raise Unreachable(f"refused: {arrival.reason}")
            if time.monotonic() - sent_at > RESEND_S:
                sent_at = time.monotonic()
                self.send(address, body, number)
        raise Unreachable("does not answer")

    def close(self) -> None:
        self.endpoint.close()
