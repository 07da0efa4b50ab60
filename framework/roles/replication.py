"""The master's journal: a change is acknowledged once it is on its disk and on every live backup's."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from framework.journal import Journal, Record
from framework.messages import Replicate
from framework.roles.effects import Effect, Persist
from framework.roles.followers import Follower

BATCH_BYTES = 4 << 20


class Replication:
    def __init__(self, journal: Journal, backups: dict[str, Follower]) -> None:
        self._journal = journal
        self._backups = backups
        self._waiting: deque[tuple[int, Callable[[], list[Effect]]]] = deque()
        self.revision = 1

    def write(self, records: Iterable[Record], then: Callable[[], list[Effect]] = list) -> list[Effect]:
        """Merge records in. `then` runs once they, and all before them, are safe."""
        effects: list[Effect] = []
        if changed := self._journal.merge(records):
            self.revision += 1
            effects.append(Persist(tuple(changed)))
            for backup in self._backups.values():
                effects += self._send(backup, changed)
        self._waiting.append((self.revision, then))
        return effects + self.acknowledge()

    def catch_up(self, backup: Follower) -> list[Effect]:
        return self._send(backup, self._journal.records.values())

    def acknowledge(self) -> list[Effect]:
        """Called when a backup has stored more, or is gone."""
        effects: list[Effect] = []
        while self._waiting and all(b.revision >= self._waiting[0][0] for b in self._backups.values()):
            effects += self._waiting.popleft()[1]()
        return effects

    def _send(self, backup: Follower, records: Iterable[Record]) -> list[Effect]:
        *first, last = in_batches(records)
        bodies = [*map(Replicate, first), Replicate(last, self.revision)]
        return [backup.session.send(body) for body in bodies]


def in_batches(records: Iterable[Record]) -> Iterator[tuple[Record, ...]]:
    """At least one batch, each small enough for a message."""
    batch: list[Record] = []
    size_bytes = 0
    for record in records:
        if size_bytes > BATCH_BYTES:
            yield tuple(batch)
            batch, size_bytes = [], 0
        batch.append(record)
        size_bytes += len(record.key) + len(record.value)
    yield tuple(batch)
