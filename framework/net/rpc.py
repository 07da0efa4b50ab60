"""The request-and-retry loop. The network may lose any envelope, so every request must be safe to repeat."""

import threading
import time
from abc import ABC, abstractmethod
from typing import ClassVar, Generic, TypeVar

T = TypeVar("T")


class Rpc(ABC, Generic[T]):
    """One request, sent until it has a reply. A subclass says where it goes and what counts as its reply."""

    resend_s: ClassVar[float] = float("inf")

    def __init__(self, patience_s: float) -> None:
        self.patience_s = patience_s
        self.sent_to: str | None = None  # A subclass clears this to have the request sent again.
        self.sent_at = self.waiting_since = time.monotonic()

    def run(self, stopped: threading.Event | None = None) -> T:
        """Return the reply. Raises `failure()` once the request is hopeless or `stopped` is set."""
        while not (stopped and stopped.is_set()):
            address = self.destination()
            if address and (address != self.sent_to or time.monotonic() - self.sent_at > self.resend_s):
                self.sent_to, self.sent_at = address, time.monotonic()
                self.send(address)
            if (reply := self.receive()) is not None:
                return reply
            if self.is_hopeless():
                break
        raise self.failure()

    def is_hopeless(self) -> bool:
        """Return whether to give up, which is by default when the patience has run out."""
        return time.monotonic() - self.waiting_since > self.patience_s

    @abstractmethod
    def destination(self) -> str | None:
        """Return the address that the request should go to, or None while that is not known."""

    @abstractmethod
    def send(self, address: str) -> None:
        """Send the request once."""

    @abstractmethod
    def receive(self) -> T | None:
        """Wait for a moment, and return the reply if it has come."""

    @abstractmethod
    def failure(self) -> BaseException:
        """Return the exception to raise on giving up."""
