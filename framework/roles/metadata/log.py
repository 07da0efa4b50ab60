"""The store's changes, as records in the journal, and which of them count.

A change is one operation that a client asks for, and a transaction is one master's record of it. A
transaction counts when its writes apply to the store's names.

A term is one master's time of serving the store. It numbers its transactions from 1 and never alters one, so
journals merge without overwriting each other's. A record is safe once enough members have stored it, as
`Replication.when_committed` decides. A mark is a record that says how many of a term's transactions are safe.

- A transaction is marked once it is safe, and acknowledged once its mark is safe too. One that is marked
  always counts, so no mistake about the members can undo what was acknowledged.
- A new term also adopts the unmarked transactions that the term before it may yet mark, as far as the merged
  journals have them, and records which. Any others never reached a majority, and never count.
"""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct, msgpack

from framework.journal.records import Journal, Record
from framework.protocol.messages import Epoch
from framework.protocol.store_messages import Entry

TRANSACTION = "store/log/"  # The term, a slash and the number follow.
MARK = "store/mark/"  # The term follows. The rank says how many of its transactions are marked.
TERM = "store/term"  # the record of the latest term


class Write(Struct, frozen=True, array_like=True, gc=False):
    """Gives one name an entry, or with None removes it."""

    path: str
    entry: Entry | None
    replaces: tuple[str, ...]  # the changes whose versions of this name it saw


class Transaction(Struct, frozen=True, array_like=True):
    """One change as the journal has it."""

    change: str
    made_at: float
    writes: tuple[Write, ...]


class _Term(Struct, frozen=True, array_like=True):
    """The record of the latest term, with how many transactions it adopted of each earlier term."""

    master: str  # It is first, so that terms with one epoch number rank as their epochs do.
    name: str
    adopted: dict[str, int]


class ChangeLog:
    """Writes this term's transactions, and yields those of every term once, when they have come to count."""

    def __init__(self, journal: Journal, term: str) -> None:
        self._journal, self._term = journal, term
        self._counted = Counter[str]()  # how many of each term's transactions count
        self._unmarked: set[str] = set()  # the terms with transactions that count, and are not yet marked
        self._appended = 0

    def absorb(self, record: Record) -> Iterator[Transaction]:
        """Note a record that the journal has merged, and yield the transactions that come to count."""
        if record.key.startswith(MARK):
            term = record.key.removeprefix(MARK)
            yield from self._count(term, record.rank[0])
            if self._counted[term] == record.rank[0]:
                self._unmarked.discard(term)
        # This term's own transactions count at once. Those of other terms must first be marked or adopted.
        elif record.key.startswith(f"{TRANSACTION}{self._term}/"):
            yield from self._count(self._term, self._appended)

    def adopt(self) -> Iterator[Transaction]:
        """Yield the unmarked transactions that this term takes over.

        Call it once the journals that the term needs have been merged.
        """
        if record := self._journal.records.get(TERM):
            last = msgpack.decode(record.value, type=_Term)
            for term, count in last.adopted.items():
                yield from self._count(term, count)
            yield from self._count(last.name, float("inf"))

    def counted(self) -> Iterator[Transaction]:
        """Yield again all the transactions that have come to count."""
        for term, count in self._counted.items():
            for number in range(1, count + 1):
                record = self._journal.records[f"{TRANSACTION}{term}/{number}"]
                yield msgpack.decode(record.value, type=Transaction)

    def term_record(self, epoch: Epoch) -> Record:
        """Return the record that begins this term, and says what it has adopted."""
        adopted = {term: self._counted[term] for term in sorted(self._unmarked)}
        number, master = epoch
        return Record(TERM, (number, 0), msgpack.encode(_Term(master, self._term, adopted)))

    def append(self, transaction: Transaction) -> Record:
        """Return the record of this term's next transaction."""
        self._appended += 1
        return Record(f"{TRANSACTION}{self._term}/{self._appended}", (0, 0), msgpack.encode(transaction))

    def marks(self) -> list[Record]:
        """Return the records that mark all that counts now. They are to be written once all that is safe."""
        return [Record(MARK + term, (self._counted[term], 0), b"") for term in sorted(self._unmarked)]

    def _count(self, term: str, up_to: float) -> Iterator[Transaction]:
        """Yield a term's next transactions up to this number, as far as the journal has them with no gap."""
        while (number := self._counted[term] + 1) <= up_to:
            if not (record := self._journal.records.get(f"{TRANSACTION}{term}/{number}")):
                return
            self._counted[term] = number
            self._unmarked.add(term)
            yield msgpack.decode(record.value, type=Transaction)
