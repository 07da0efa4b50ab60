"""A client's side of the cluster: finds the master, again after each failover, and sends it requests."""

import time
from collections.abc import Callable, Iterable

from framework.errors import START_A_MASTER, ClusterError
from framework.net.caller import Caller
from framework.net.rpc import Rpc
from framework.net.transport import Arrival, HungUp, Refused
from framework.protocol.messages import NO_EPOCH, Body, Envelope, GetStatus, LeaderReply, LeaderRequest, Reply
from framework.protocol.token import Token
from framework.views import ClusterView

CONNECT_S = 10.0
DOUBT_S = 1.0  # After this long without a reply, the client looks for another master.
SEARCH_EVERY_S = 0.25
LEARN_EVERY_S = 1.0


class NoMaster(ClusterError):
    """No master replied in time."""


class Client:
    """Sends requests to whichever node is the master. For one thread at a time.

    It searches the token's addresses, those that nodes tell it of, and those that `more_addresses` gives.
    """

    def __init__(self, token: Token, more_addresses: Callable[[], Iterable[str]] = lambda: ()) -> None:
        self.token = token
        self.master: str | None = None
        self.caller = Caller(token.secret)
        self._addresses = dict.fromkeys(token.addresses)
        self._more_addresses = more_addresses
        self._epoch = NO_EPOCH
        self._refusals: dict[str, str] = {}  # the reason that each address gave
        self._down: set[str] = set()  # addresses that have hung up, or at which nothing listened
        self.heard = False  # whether any node has answered, with or without a master
        self._learned_at = time.monotonic()  # when the master was last asked for the other nodes
        self._searched_at = float("-inf")  # when all the nodes were last asked for the master

    def request(self, body: Body, patience_s: float = CONNECT_S) -> Reply:
        """Send a request and return its reply. It goes again to each new master until one replies."""
        reply = MasterRpc(self, body, patience_s).run()
        assert isinstance(reply, Reply)
        return reply

    def status(self, *, jobs: bool = True, patience_s: float = CONNECT_S) -> ClusterView:
        """Return the master's view of the nodes, and of the jobs unless `jobs` is False."""
        cluster = self.request(GetStatus(jobs), patience_s).cluster
        assert cluster
        # Any of these can say who leads once this master is gone.
        self._addresses |= dict.fromkeys(node.address for node in (*cluster.backups, *cluster.workers[:16]))
        return cluster

    def close(self) -> None:
        self.caller.close()

    def find_master(self, *, in_doubt: bool) -> str | None:
        """Return the master's address, or None if it is not known, and ask the nodes for it when that is due.

        `in_doubt` asks them even if a master is known. Their answers come in later, through `notice`.
        """
        now = time.monotonic()
        if self.master and now - self._learned_at > LEARN_EVERY_S:
            # Its answer lists the nodes that joined since, which can say who leads once it is gone.
            self._learned_at = now
            self.caller.send(self.master, LeaderRequest())
        if (in_doubt or not self.master) and now - self._searched_at > SEARCH_EVERY_S:
            self._searched_at = now
            self._addresses |= dict.fromkeys(self._more_addresses())
            for address in self._addresses:
                self.caller.send(address, LeaderRequest())
        return self.master

    def forget_master(self) -> None:
        """Have the next request search for the master afresh."""
        self.master, self._searched_at = None, float("-inf")

    def notice(self, arrival: Arrival) -> bool:
        """Learn about the cluster from an arrival that is not the awaited reply.

        Return True if the master has changed or hung up, so that a request may have been lost.
        """
        before = self.master, self._epoch
        match arrival:
            case Envelope(body=LeaderReply() as answer):
                self.heard = True
                self._addresses |= dict.fromkeys(answer.addresses)
                if answer.master and (arrival.epoch > self._epoch or self.master is None):
                    self.master, self._epoch = answer.master.address, arrival.epoch
            case HungUp() if arrival.address == self.master:
                self.master = None
            case HungUp():
                self._down.add(arrival.address)
            case Refused():
                self._refusals[arrival.address] = arrival.reason
        return before != (self.master, self._epoch)

    def is_refused(self) -> bool:
        """Return whether every node that runs has turned this client away."""
        silent = self._addresses.keys() - self._refusals.keys() - self._down
        return bool(self._refusals) and not (self.heard or silent)

    def failure(self, waited_s: float) -> ClusterError:
        """Return the error that explains why no master has replied."""
        if self._refusals and not self.heard:
            address, reason = next(iter(self._refusals.items()))
            return ClusterError(f"Cannot use the cluster at {address}: {reason}.")
        where = ", ".join(list(self._addresses)[:5]) or "any known address"
        return NoMaster(f"No master answered at {where} in {waited_s:g} s. {START_A_MASTER}")


class MasterRpc(Rpc[Body]):
    """One request to the master, which follows it through a failover."""

    resend_s = 5 * DOUBT_S

    def __init__(self, client: Client, body: Body, patience_s: float) -> None:
        super().__init__(patience_s)
        self.client, self._body = client, body
        self._number = next(client.caller.numbers)

    def destination(self) -> str | None:
        """Return the master's address, or None while it is not known. A late reply starts a new search."""
        return self.client.find_master(in_doubt=time.monotonic() - self.sent_at > DOUBT_S)

    def send(self, address: str) -> None:
        self.client.caller.send(address, self._body, self._number)

    def receive(self) -> Body | None:
        """Wait for a moment, and return the reply, or None if it has not come."""
        for arrival in self.client.caller.endpoint.poll(SEARCH_EVERY_S / 2):
            if isinstance(arrival, Envelope) and arrival.number == self._number:
                return arrival.body
            if self.client.notice(arrival):
                self.sent_to = None  # The request may have been lost, and this has it sent again.
        return None

    def is_hopeless(self) -> bool:
        return super().is_hopeless() or self.client.is_refused()

    def failure(self) -> ClusterError:
        return self.client.failure(self.patience_s)
