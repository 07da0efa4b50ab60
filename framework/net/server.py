"""A client's side of the calls that its job's tasks make, such as for files that their worker cannot see."""

import sys
import threading
import time
from contextlib import suppress
from functools import partial

from framework.net.caller import Caller
from framework.net.transport import Refused
from framework.protocol.messages import Envelope, Offer, ServiceReply, ServiceRequest
from framework.protocol.orders import Serve

OFFER_EVERY_S = 1.0


class Server:
    """Answers the calls of one job's tasks, over connections that it makes to their workers."""

    def __init__(self, secret: bytes, job: str, serve: Serve) -> None:
        self._caller, self._job, self._serve = Caller(secret), job, serve
        self._offered_at: dict[str, float] = {}
        self._workers: tuple[str, ...] = ()
        self._closing = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def reach(self, workers: tuple[str, ...]) -> None:
        if workers != self._workers:
            self._workers = workers
            self._caller.endpoint.post(tuple)

    def close(self) -> None:
        self._closing = True
        self._caller.endpoint.post(tuple)
        self._thread.join()

    def _run(self) -> None:
        warned = False
        while not self._closing:
            for address in self._workers:
                if time.monotonic() - self._offered_at.get(address, float("-inf")) > OFFER_EVERY_S:
                    self._offered_at[address] = time.monotonic()
                    self._caller.send(address, Offer(self._job))
            for arrival in self._caller.endpoint.poll(OFFER_EVERY_S / 4):
                if isinstance(arrival, Refused) and not warned:
                    warned = True
                    print(f"Cannot serve files to {arrival.address}: {arrival.reason}.", file=sys.stderr)
                if isinstance(arrival, Envelope) and isinstance(arrival.body, ServiceRequest):
                    # In a thread, so that a slow disk does not look like a client that has gone.
                    # There are no more of these than running tasks.
                    with suppress(RuntimeError):  # the program is exiting
                        threading.Thread(
                            target=self._answer, args=(arrival, arrival.body), daemon=True
                        ).start()
        self._caller.close()

    def _answer(self, envelope: Envelope, call: ServiceRequest) -> None:
        reply = ServiceReply(self._serve(call.service, call.payload))
        self._caller.endpoint.post(
            partial(self._caller.send, envelope.sender.address, reply, envelope.number)
        )
