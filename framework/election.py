"""Who the master is. A pure state machine that every node runs.

There is no quorum, so that one master and one backup are enough. A split network can have two masters for a
while; nodes obey the highest epoch that they have seen, and the lower one steps down when the split heals.
"""

from collections.abc import Iterable

from framework.messages import Answer, Ask, Epoch, Letter, Peer, Send

SILENCE_S = 5.0  # long enough for a saturated machine
HANGUP_S = 0.5  # a closed connection is much better evidence than silence
CANVASS_S = 0.8
ASK_EVERY_S = 0.25
ASK_ABSENT_EVERY_S = 2.0
MAX_ADDRESSES = 64


class Election:
    def __init__(
        self, me: Peer, epoch: Epoch, addresses: Iterable[str], now: float, *, founder: bool = False
    ) -> None:
        """A founder may lead a cluster that never had a master, and ranks above the backups."""
        self.me = me
        self.epoch = epoch
        self.master: Peer | None = None
        self.addresses: dict[str, None] = {}  # most recently heard of last
        self.learn(addresses)
        self._founder = founder
        self._deadline = now
        self._asked_at = float("-inf")
        self.witnesses: set[str] = set()  # ids of the workers heard from in the last search
        self.predecessor = ""  # the node whose epoch this one last ended
        # A node that starts does not lead while one that it knows may be a master slow to answer.
        self._unheard, self._unheard_until = set(self.addresses), now + SILENCE_S
        # A backup that has just started gives a master that starts with it time to lead.
        self._lead_at = now + (SILENCE_S if not founder else CANVASS_S if self.addresses else 0)

    @property
    def leading(self) -> bool:
        return self.master == self.me

    @property
    def rank(self) -> tuple[int, str] | None:
        if self.me.kind == "keeper" and (self._founder or self.epoch[0]):
            return (0 if self._founder else 1), self.me.id
        return None

    def learn(self, addresses: Iterable[str]) -> None:
        for address in addresses:
            self.addresses.pop(address, None)
            if address != self.me.address:
                self.addresses[address] = None
        while len(self.addresses) > MAX_ADDRESSES:
            del self.addresses[next(iter(self.addresses))]

    def receive(self, letter: Letter, now: float) -> list[Send]:
        """Every letter from another node passes here first."""
        sender, body = letter.sender, letter.body
        if letter.epoch > self.epoch:
            self.epoch = letter.epoch
            self._search(now)
        if letter.epoch == self.epoch and self.master and sender.id == self.master.id:
            if isinstance(body, Answer) and body.master is None:
                self._search(now)  # it was restarted, and no longer leads
            elif not isinstance(body, Ask):
                self._deadline = now + SILENCE_S
        if self.master is None and sender.kind == "worker":
            self.witnesses.add(sender.id)
        if isinstance(body, Answer):
            self._answered(letter, body, now)
            if letter.epoch == self.epoch:
                return []
        elif isinstance(body, Ask):
            if sender.kind == "keeper" or (self.master is None and sender.kind == "worker"):
                self.learn([sender.address])
        elif letter.epoch == self.epoch:
            return []
        return [Send(sender.address, self._letter(self._answer(), letter.number))]

    def _answered(self, letter: Letter, answer: Answer, now: float) -> None:
        self._unheard.discard(letter.sender.address)
        if self.master is not None:
            return
        self.learn(address for address in answer.addresses if address not in self.addresses)
        current = answer.master is not None and letter.epoch == self.epoch and answer.master.id != self.me.id
        if current and answer.master == letter.sender:
            self.master, self._deadline = letter.sender, now + SILENCE_S
            self._lead_at = self._unheard_until = now
            self.learn([letter.sender.address])
        elif current or (answer.rank and self.rank and answer.rank < self.rank):
            # Another node still hears a master, or is better placed to become one.
            self._lead_at = max(self._lead_at, now + CANVASS_S)

    def hung_up(self, address: str, now: float) -> None:
        self._unheard.discard(address)
        if self.master and self.master.address == address:
            self._deadline = min(self._deadline, now + HANGUP_S)

    def master_left(self, now: float) -> None:
        self._search(now)

    def tick(self, now: float, present: Iterable[str] = ()) -> list[Send]:
        """`present` are the addresses of the nodes that follow this one."""
        if self.leading:
            # A rival that was elected beyond a split is among the absent.
            return self._ask(now, ASK_ABSENT_EVERY_S, present)
        if self.master and now > self._deadline:
            self._search(now)
        if self.master:
            return []
        if self.rank and now >= self._lead_at and (not self._unheard or now >= self._unheard_until):
            self.predecessor = self.epoch[1]
            self.epoch, self.master = (self.epoch[0] + 1, self.me.id), self.me
            return [Send(address, self._letter(self._answer())) for address in self.addresses]
        return self._ask(now, ASK_EVERY_S, ())

    def _search(self, now: float) -> None:
        self.master = None
        self.witnesses = set()
        self._asked_at = float("-inf")
        self._lead_at = max(self._lead_at, now + CANVASS_S)

    def _ask(self, now: float, every_s: float, present: Iterable[str]) -> list[Send]:
        if now - self._asked_at < every_s:
            return []
        self._asked_at, skip = now, set(present)
        return [Send(address, self._letter(Ask())) for address in self.addresses if address not in skip]

    def _answer(self) -> Answer:
        master = (self.master.address,) if self.master else ()
        return Answer(self.master, self.rank, (*self.addresses, *master))

    def _letter(self, body: Ask | Answer, number: int = 0) -> Letter:
        return Letter(self.me, self.epoch, body, number=number)
