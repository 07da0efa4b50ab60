"""A client's side of the cluster: finds the master, again after each failover, and asks it things."""

import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from framework.errors import ClusterError
from framework.messages import NO_EPOCH, Answer, Ask, Body, Call, Letter, Offer, Reply, Return, Status
from framework.nodes.caller import Caller
from framework.token import Token
from framework.transport import HungUp, Refused
from framework.views import ClusterView

CONNECT_S = 10.0
DOUBT_S = 1.0  # without a reply for this long, look for another master
ASK_EVERY_S = 0.25
LEARN_EVERY_S = 1.0
OFFER_EVERY_S = 1.0


class NoMaster(ClusterError):
    pass


class Client:
    """For one thread at a time."""

    def __init__(self, token: Token, more_addresses: Callable[[], Iterable[str]] = tuple) -> None:
        self.token = token
        self.master: str | None = None
        self.caller = Caller(token.secret)
        self._addresses = dict.fromkeys(token.addresses)
        self._more_addresses = more_addresses
        self._epoch = NO_EPOCH
        self._refusals: dict[str, str] = {}
        self._down: set[str] = set()
        self.heard = False  # whether any node has answered, with or without a master
        self._learned_at = time.monotonic()

    def request(self, body: Body, patience_s: float = CONNECT_S) -> Reply:
        """Sent again to each new master until one replies."""
        started_at, asked_at = time.monotonic(), 0.0
        number, sent_to, sent_at = None, None, started_at
        while (now := time.monotonic()) - started_at < patience_s:
            if self.master and (sent_to != (self.master, self._epoch) or now - sent_at > 5 * DOUBT_S):
                number = self.caller.send(self.master, body, number)
                sent_to, sent_at = (self.master, self._epoch), now
            if self.master and now - self._learned_at > LEARN_EVERY_S:
                # Its answer lists the nodes that joined since, which can say who leads once it is gone.
                self._learned_at = now
                self.caller.send(self.master, Ask(), 0)
            if (self.master is None or now - sent_at > DOUBT_S) and now - asked_at > ASK_EVERY_S:
                asked_at = now
                self._addresses |= dict.fromkeys(self._more_addresses())
                for address in self._addresses:
                    self.caller.send(address, Ask(), 0)
            for arrival in self.caller.endpoint.poll(ASK_EVERY_S / 2):
                match arrival:
                    case Letter(body=Reply() as reply) if arrival.number == number:
                        return reply
                    case Letter(body=Answer() as answer):
                        self._answered(arrival, answer)
                    case HungUp() if arrival.address == self.master:
                        self.master = sent_to = None
                    case HungUp():
                        self._down.add(arrival.address)
                    case Refused():
                        self._refusals[arrival.address] = arrival.reason
            if self._refusals and not self.heard and self._addresses.keys() <= {*self._refusals, *self._down}:
                break
        if self._refusals and not self.heard:
            address, reason = next(iter(self._refusals.items()))
            raise ClusterError(f"Cannot use the cluster at {address}: {reason}.")
        where = ", ".join(list(self._addresses)[:5]) or "any known address"
        raise NoMaster(f"No master answered at {where} in {patience_s:g} s. Start one with `make master`.")

    def status(self, *, jobs: bool = True, patience_s: float = CONNECT_S) -> ClusterView:
        cluster = self.request(Status(jobs), patience_s).cluster
        assert cluster
        # Any of these can say who leads once this master is gone.
        self._addresses |= dict.fromkeys(node.address for node in (*cluster.backups, *cluster.workers[:16]))
        return cluster

    def close(self) -> None:
        self.caller.close()

    def _answered(self, letter: Letter, answer: Answer) -> None:
        self.heard = True
        for address in answer.addresses:
            self._addresses.setdefault(address)
        if answer.master and (letter.epoch > self._epoch or self.master is None):
            self.master, self._epoch = answer.master.address, letter.epoch


class Server:
    """Answers the calls of one job's tasks, over connections that it makes to their workers."""

    def __init__(self, secret: bytes, job: str, serve: Callable[[str, bytes], bytes]) -> None:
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
                if isinstance(arrival, Letter) and isinstance(arrival.body, Call):
                    # In a thread, so that a slow disk does not look like a client that has gone.
                    # There are no more of these than running tasks.
                    with suppress(RuntimeError):  # the program is exiting
                        threading.Thread(
                            target=self._answer, args=(arrival, arrival.body), daemon=True
                        ).start()
        self._caller.close()

    def _answer(self, letter: Letter, call: Call) -> None:
        reply = Return(self._serve(call.service, call.payload))
        self._caller.endpoint.post(partial(self._caller.send, letter.sender.address, reply, letter.number))
