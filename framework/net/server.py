"""Lets a client answer requests from its job's tasks, such as for files that their worker cannot see."""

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
    """Answers the requests of one job's tasks, over connections that it makes to their workers.

    The sockets belong to the thread that runs `_run`, so only that thread may send. Others `post` what they
    want sent to the endpoint, or `wake` it.
    """

    def __init__(self, secret: bytes, job: str, serve: Serve) -> None:
        self._caller, self._job, self._serve = Caller(secret), job, serve
        self._offered_at: dict[str, float] = {}
        self._workers: tuple[str, ...] = ()
        self._closing = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def reach(self, workers: tuple[str, ...]) -> None:
        """Serve the workers at these addresses, in place of those that were given before."""
        if workers != self._workers:
            self._workers = workers
            self._caller.endpoint.wake()

    def close(self) -> None:
        """Stop serving, and wait until the connections are closed."""
        self._closing = True
        self._caller.endpoint.wake()
        self._thread.join()

    def _run(self) -> None:
        warned = False
        while not self._closing:
            self._offer()
            for arrival in self._caller.endpoint.poll(OFFER_EVERY_S / 4):
                match arrival:
                    case Refused() if not warned:
                        warned = True
                        print(f"Cannot serve files to {arrival.address}: {arrival.reason}.", file=sys.stderr)
                    case Envelope(body=ServiceRequest() as request):
                        self._start_answering(arrival, request)
        self._caller.close()

    def _offer(self) -> None:
        """Tell each worker, if that is due again, that the job's requests can go over this connection."""
        for address in self._workers:
            if time.monotonic() - self._offered_at.get(address, float("-inf")) > OFFER_EVERY_S:
                self._offered_at[address] = time.monotonic()
                self._caller.send(address, Offer(self._job))

    def _start_answering(self, envelope: Envelope, request: ServiceRequest) -> None:
        """Answer in a new thread, so that a slow disk does not look like a client that has gone.

        There are never more of these threads than running tasks.
        """
        with suppress(RuntimeError):  # No thread can start once the program is exiting.
            threading.Thread(target=self._answer, args=(envelope, request), daemon=True).start()

    def _answer(self, envelope: Envelope, request: ServiceRequest) -> None:
        """Work out the reply in this thread, and have the endpoint's thread send it."""
        reply = ServiceReply(self._serve(request.service, request.payload))
        send = partial(self._caller.send, envelope.sender.address, reply, envelope.number)
        self._caller.endpoint.post(send)
