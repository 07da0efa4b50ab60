"""The master's journal, and when a change to it is safe.

- A master numbers its writes, and such a number is a **revision**.
- A record is on the master's disk before it is sent to a backup.
- A backup stores what it is sent in order, and each write in one step. So one that has stored a revision
  has all the earlier ones, and no journal holds a record without those that it was based on.
- A backup sends its own journal before it confirms anything. So the master has all that the backup knows.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from framework.journal.records import POSITION, Journal, Record
from framework.protocol.messages import Epoch, Replicate
from framework.roles.effects import Effect, Persist
from framework.roles.followers import Follower

BATCH_BYTES = 4 << 20
QUORUM_FROM = 3  # A majority of two members is both, so one failure would stop the store.

Then = Callable[[], list[Effect]]


class Replication:
    """Writes records to the master's journal and its backups', and runs what waits for them."""

    def __init__(self, epoch: Epoch, journal: Journal, backups: dict[str, Follower]) -> None:
        self.revision = 1
        self.on_change: Callable[[list[Record]], None] = lambda records: None
        self.epoch, self.journal, self._backups = epoch, journal, backups
        # Each of these is a revision and what to run: in `_writes` once every live backup has stored it, and
        # in `_commits` once it is safe enough for the store.
        self._writes: deque[tuple[int, Then]] = deque()
        self._commits: deque[tuple[int, Then]] = deque()

    @property
    def needs_majority(self) -> bool:
        return len(self.journal.members) >= QUORUM_FROM

    def behind(self, revision: int = 1) -> list[str]:
        """Return the members that are away, or have yet to store this revision."""
        having = {id_ for id_, backup in self._backups.items() if backup.revision >= revision}
        return sorted(self.journal.members.keys() - having - {self.epoch[1]})

    def has_majority(self, revision: int = 1) -> bool:
        """Return whether most members have stored this revision."""
        return 2 * len(self.behind(revision)) < len(self.journal.members)

    def write(self, records: Iterable[Record], then: Then = list) -> list[Effect]:
        """Write records. `then` runs once they, and all before them, are on every live backup."""
        effects = self._merge(records)
        self._writes.append((self.revision, then))
        return effects + self.acknowledge()

    def probe(self) -> list[Effect]:
        """Send an empty write, which only backups that still follow this master confirm."""
        return self._broadcast([]) if self.needs_majority else []

    def when_committed(self, then: Then) -> list[Effect]:
        """Run `then` once all writes so far are safe enough for the store.

        With three members or more they must be on a majority, and otherwise on every live backup.
        """
        self._commits.append((self.revision, then))
        return self.acknowledge()

    def catch_up(self, backup: Follower) -> list[Effect]:
        """Send the whole journal to a backup that has joined."""
        return [backup.session.send(body) for body in batches(self.journal.records.values(), self.revision)]

    def acknowledge(self) -> list[Effect]:
        """Run what has waited for writes that are now safe, as when a backup has stored more or left."""
        effects: list[Effect] = []
        while self._writes and self._on_live_backups(self._writes[0][0]):
            effects += self._writes.popleft()[1]()
        is_safe = self.has_majority if self.needs_majority else self._on_live_backups
        while self._commits and is_safe(self._commits[0][0]):
            effects += self._commits.popleft()[1]()
        return effects

    def _on_live_backups(self, revision: int) -> bool:
        return all(backup.revision >= revision for backup in self._backups.values())

    def _merge(self, records: Iterable[Record]) -> list[Effect]:
        """Merge records into the journal, and store and send those that changed it."""
        if not (changed := self.journal.merge(records)):
            return []
        changed += self.journal.merge([Record(POSITION, (self.epoch[0], self.revision + 1), b"")])
        effects = [Persist(tuple(changed)), *self._broadcast(changed)]
        self.on_change(changed)
        return effects

    def _broadcast(self, records: list[Record]) -> list[Effect]:
        """Send records to every backup, as the next revision."""
        self.revision += 1
        bodies = list(batches(records, self.revision))
        return [backup.session.send(body) for backup in self._backups.values() for body in bodies]


def batches(records: Iterable[Record], revision: int = 0) -> Iterator[Replicate]:
    """Yield one write as messages that are small enough to send."""
    batch: list[Record] = []
    size_bytes = 0
    for record in records:
        if size_bytes > BATCH_BYTES:
            yield Replicate(tuple(batch), more=True)
            batch, size_bytes = [], 0
        batch.append(record)
        size_bytes += len(record.key) + len(record.value)
    yield Replicate(tuple(batch), revision)
