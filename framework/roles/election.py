"""Decides who the master is. It is a pure state machine that every node runs.

A **search** lasts from when a node starts, or gives up its master, until it has one. A member's **rank** is
its claim to lead: the fresher its journal, the lower the rank, and the lowest wins. A **founder** is a member
that was started as a master and not as a backup, to begin a cluster.

- Each epoch has one master, and a node obeys only the highest epoch that it has seen.
- A member leads only if no node that it reaches hears a master, and no member that it reaches ranks better.
- There is no quorum, so that jobs run on the last member alive. A split network can have two masters, and
  the one with the lower epoch steps down when it heals. The store checks for a majority by itself.
"""

from collections.abc import Iterable

from framework.protocol.messages import Envelope, Epoch, LeaderReply, LeaderRequest, Peer, Rank, Send

SILENCE_S = 5.0  # long enough for a saturated machine
HANGUP_S = 0.5  # for a closed connection to be made again
ELECTION_S = 0.8  # for nodes that neither answer nor refuse the connection
ASK_EVERY_S = 0.25
ASK_ABSENT_EVERY_S = 2.0
EAGER_ROUNDS = 4  # After these a worker asks few nodes, since a new master announces itself.
MAX_ADDRESSES = 64


class Election:
    """Holds one node's view of who leads, and decides when that node should lead itself."""

    def __init__(
        self, me: Peer, epoch: Epoch, addresses: Iterable[str], now: float, *, founder: bool = False
    ) -> None:
        """Begin with no master.

        A founder may lead a cluster that never had one, and wins among equally fresh journals.
        """
        self.me = me
        self.epoch = epoch
        self.master: Peer | None = None
        self.position = (0, 0)  # the epoch number and revision of the last write in this node's journal
        self.addresses: dict[str, None] = {}  # the likeliest masters last
        self.roster: tuple[str, ...] = ()  # the addresses that the last master said were alive
        self.heard_from: set[str] = set()  # ids of the nodes heard from in the last search
        self.refused: set[str] = set()  # addresses at which nothing listened in the last search
        self.predecessor = ""  # the id of the master that this node last took over from
        self._founder = founder
        self._awaited: set[str] = set()  # Once all of these have answered, the search can end early.
        self._workers: set[str] = set()  # addresses that cannot be a master's
        self._deadline, self._asked_at, self._rounds = now, float("-inf"), 0
        self.learn(addresses)
        # A node that starts waits long for those that it knows, as one may be a master slow to answer.
        self._lead_at = now + SILENCE_S
        # A backup that has just started gives a master that starts with it time to lead.
        self._not_before = now if founder else now + SILENCE_S

    @property
    def leading(self) -> bool:
        return self.master == self.me

    @property
    def rank(self) -> Rank | None:
        """This node's claim to lead, or None if it may not."""
        if self.me.kind == "member" and (self._founder or self.epoch[0]):
            epoch, revision = self.position
            return Rank(epoch=-epoch, revision=-revision, is_backup=not self._founder, id=self.me.id)
        return None

    def learn(self, addresses: Iterable[str]) -> None:
        """Note these addresses as the likeliest to be a master's, and forget the oldest if there are many."""
        for address in addresses:
            if address != self.me.address:
                if address not in self.addresses:
                    self._awaited.add(address)
                self.addresses.pop(address, None)
                self.addresses[address] = None
        while len(self.addresses) > MAX_ADDRESSES:
            oldest = next(iter(self.addresses))
            del self.addresses[oldest]
            self._awaited.discard(oldest)

    def receive(self, envelope: Envelope, now: float) -> list[Send]:
        """Learn from an envelope, and return any answer. All envelopes from other nodes come here first."""
        sender, body = envelope.sender, envelope.body
        # Someone has taken the lead since, so any master that this node knows is deposed.
        if self._is_later(envelope.epoch) and sender.kind != "client":
            self.epoch = envelope.epoch
            self._search(now)
            self.learn([sender.address])
            self._awaited.add(sender.address)
        if envelope.epoch == self.epoch and self.master and sender.id == self.master.id:
            if isinstance(body, LeaderReply) and body.master is None:
                self._search(now)  # It was restarted, and does not lead any more.
            elif not isinstance(body, LeaderRequest):  # Asking who leads is no sign that it still does.
                self._deadline = now + SILENCE_S
        if self.master is None and sender.kind != "client":
            self.heard_from.add(sender.id)
            self.refused.discard(sender.address)
        if isinstance(body, LeaderReply):
            self._answered(envelope, body, now)
            if envelope.epoch == self.epoch:
                return []
        elif isinstance(body, LeaderRequest):
            self._asked(envelope)
        elif envelope.epoch == self.epoch:
            return []
        # The sender has asked who leads, or is in an earlier epoch and must be told of this one.
        return [Send(sender.address, self._envelope(self._answer(), envelope.number))]

    def _is_later(self, epoch: Epoch) -> bool:
        return epoch > self.epoch

    def _asked(self, envelope: Envelope) -> None:
        """Learn from a node's asking who the master is."""
        sender = envelope.sender
        if sender.kind == "member":
            self.learn([sender.address])
        elif sender.kind == "worker" and self.master is None:
            if self.me.kind == "member":
                self.learn([sender.address])
            if envelope.epoch == self.epoch:  # A worker asks only when it hears no master.
                self._awaited.discard(sender.address)

    def _answered(self, envelope: Envelope, answer: LeaderReply, now: float) -> None:
        """Follow the master that has answered, or note whether the sender keeps this node from leading."""
        # Answers matter only during a search.
        if self.master is not None:
            return
        sender = envelope.sender
        if sender.kind == "worker":
            self._workers.add(sender.address)
        self.learn(address for address in answer.addresses if address not in self.addresses)
        # A founder has answered, so the ranks can decide, and a new backup need not hold back for one.
        if answer.rank and not answer.rank.is_backup:
            self._not_before = now
        master = answer.master if envelope.epoch == self.epoch else None
        if master == sender:
            self.master, self._deadline = sender, now + SILENCE_S
            self._lead_at = self._not_before = now
            self.learn([sender.address])
        elif (master and master.id != self.me.id) or (answer.rank and self.rank and answer.rank < self.rank):
            # Another node still hears a master, or is better placed to become one.
            self._lead_at = max(self._lead_at, now + ELECTION_S)
            self.learn([(master or sender).address])
            self._awaited.add(sender.address)
        else:
            self._awaited.discard(sender.address)

    def hung_up(self, address: str, now: float, *, refused: bool) -> None:
        """Note that a connection has closed. `refused` says that nothing listens there."""
        if self.master and self.master.address == address:
            self._deadline = min(self._deadline, now + HANGUP_S)
            if refused:
                self._search(now)
        if refused and self.master is None:
            self._awaited.discard(address)
            self.refused.add(address)

    def tick(self, now: float, present: Iterable[str] = ()) -> list[Send]:
        """Ask who leads, or take the lead, if it is time to.

        `present` are the addresses of the nodes that follow this one.
        """
        if self.leading:
            # Absent nodes are still asked, to find a master that was elected beyond a network split.
            return self._ask(now, ASK_ABSENT_EVERY_S, skip=set(present))
        if self.master and now > self._deadline:
            self._search(now)
        if self.master:
            return []
        if self._may_lead(now):
            return self._take_the_lead()
        if self.me.kind == "member" or self._rounds < EAGER_ROUNDS:
            return self._ask(now, ASK_EVERY_S, skip=set())
        return self._ask(now, 2 * ASK_EVERY_S, skip=self.addresses.keys() - self._few())

    def _may_lead(self, now: float) -> bool:
        """Return whether this node has a claim, and all others have given way or had their time to object."""
        is_search_over = now >= self._lead_at or not self._awaited
        return self.rank is not None and now >= self._not_before and is_search_over

    def _take_the_lead(self) -> list[Send]:
        """Begin the next epoch as its master, and announce that to every known node."""
        number, self.predecessor = self.epoch
        self.epoch, self.master = (number + 1, self.me.id), self.me
        return [Send(address, self._envelope(self._answer())) for address in self.addresses]

    def _few(self) -> set[str]:
        """Return the few addresses to ask: the likeliest masters, and now and then one other in turn."""
        known = list(self.addresses)
        turn, rest = divmod(self._rounds, EAGER_ROUNDS)
        likely = [address for address in known if address not in self._workers][-3:]
        if known and not rest:
            likely.append(known[turn % len(known)])
        return set(likely)

    def _search(self, now: float) -> None:
        """Give up the master, and begin to look for one."""
        self.master = None
        self.heard_from, self.refused, self._workers = set(), set(), set()
        # Only the nodes that the last master called alive are waited for, or all if it named none.
        self._awaited = self.addresses.keys() & (self.roster or self.addresses)
        self._asked_at, self._rounds = float("-inf"), 0
        self._lead_at = max(self._lead_at, now + ELECTION_S)

    def _ask(self, now: float, every_s: float, skip: set[str]) -> list[Send]:
        """Ask all known nodes but `skip` who leads, unless they were asked within `every_s`."""
        if now - self._asked_at < every_s:
            return []
        self._asked_at, self._rounds = now, self._rounds + 1
        return [
            Send(address, self._envelope(LeaderRequest()))
            for address in self.addresses
            if address not in skip
        ]

    def _answer(self) -> LeaderReply:
        """Return what this node tells any other that asks who leads."""
        master = (self.master.address,) if self.master else ()
        return LeaderReply(self.master, self.rank, (*self.addresses, *master))

    def _envelope(self, body: LeaderRequest | LeaderReply, number: int = 0) -> Envelope:
        return Envelope(self.me, self.epoch, body, number=number)
