"""The journal's records, which outlast a master. One rule merges them, so any two journals can be joined."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from framework.plan import Plan
from framework.views import JobState, JobView

HISTORY_JOBS = 100
# These are the keys of records, or their prefixes. A record's rank is a pair of numbers: see Record.
JOB = "job/"  # The job's id follows. The rank begins with the place of the job's state in _STATES.
MEMBER = "member/"  # The member's id follows. The rank's first number is odd if it is retired, else even.
POSITION = "position"  # The rank is the last write's epoch number, and its revision: its number in the epoch.
_STATES: tuple[JobState, ...] = ("running", "failed", "cancelled", "succeeded")  # Later ones win.


class Record(Struct, frozen=True, array_like=True):
    """One value of the journal. Of two records with the same key, that with the higher rank counts."""

    key: str
    rank: tuple[int, int]
    value: bytes

    def beats(self, other: "Record | None") -> bool:
        """Return whether this record replaces the other. The value breaks a tie, so all nodes agree."""
        return other is None or (self.rank, self.value) > (other.rank, other.value)


class Ended(Struct, frozen=True):
    """What the history holds of a job that has ended."""

    view: JobView
    output: bytes = b""  # the end of what its tasks printed


class Journal:
    """The records in memory. Whoever changes it stores what `merge` returns."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.records: dict[str, Record] = {}
        self.history: dict[str, JobView] = {}  # the latest jobs to have ended, without their attempts
        self.members: dict[str, str] = {}  # the host of each master and backup that is not retired, by id
        self.merge(records)

    def merge(self, records: Iterable[Record]) -> list[Record]:
        """Take the higher-ranked record for each key, and return those that changed something."""
        changed = []
        for record in records:
            if record.beats(self.records.get(record.key)):
                self.records[record.key] = record
                changed.append(record)
                self._index(record)
        return changed

    def _index(self, record: Record) -> None:
        """Bring `history` and `members` up to date with a record that has just won."""
        if record.key.startswith(JOB):
            job = record.key.removeprefix(JOB)
            self.history.pop(job, None)
            if ended := self.ended(job):
                self.history[job] = msgspec.structs.replace(ended.view, attempts=())
        elif record.key.startswith(MEMBER):
            member = record.key.removeprefix(MEMBER)
            if _is_retired(record.rank):
                self.members.pop(member, None)
            else:
                self.members[member] = record.value.decode()

    def rank(self, key: str) -> tuple[int, int]:
        """Return the rank of a key's record, or the lowest rank if it has none."""
        return self.records[key].rank if key in self.records else (0, 0)

    def admitting(self, member: str, host: str) -> Record:
        """Return the record that makes a node a member, even one that was retired."""
        rank = self.rank(MEMBER + member)
        number = rank[0] + 1 if _is_retired(rank) else rank[0]
        return Record(MEMBER + member, (number, 0), host.encode())

    def retiring(self, member: str) -> Record:
        """Return the record that says that a member is gone for good."""
        rank = self.rank(MEMBER + member)
        number = rank[0] if _is_retired(rank) else rank[0] + 1
        return Record(MEMBER + member, (number, 0), b"")

    def describe(self, members: Iterable[str]) -> str:
        """Return these members' ids for a message, each with its host where that is known."""
        names = []
        for member in members:
            host = self.members.get(member)
            names.append(f"{member} on {host}" if host else member)
        return ", ".join(names)

    def under(self, prefix: str) -> Iterator[Record]:
        """Yield the records whose keys begin with this prefix."""
        return (record for key, record in self.records.items() if key.startswith(prefix))

    def words(self, key: str) -> list[str]:
        """Return a record's text split at white space, or nothing if there is no such record."""
        return self.records[key].value.decode().split() if key in self.records else []

    def state(self, job: str) -> JobState | None:
        """Return a job's state, or None if the job is not known."""
        record = self.records.get(JOB + job)
        return _STATES[record.rank[0]] if record else None

    def plan(self, job: str) -> Plan | None:
        """Return the plan of a running job, or None for any other."""
        if self.state(job) != "running":
            return None
        fields = msgspec.msgpack.decode(self.records[JOB + job].value)
        # Release 0.1.0 stored plans without its own number.
        return msgspec.convert({"release": "0.1.0"} | fields, Plan)

    def ended(self, job: str) -> Ended | None:
        """Return what the history holds of a job, or None if it is not in the history."""
        if self.state(job) in (None, "running"):
            return None
        value = self.records[JOB + job].value
        # The record of a job that has left the history has an empty value.
        return msgspec.msgpack.decode(value, type=Ended) if value else None

    def ending(self, ended: Ended) -> list[Record]:
        """Return the record that ends a job, and those that make room for it in the history.

        The id and state of a job that leaves the history stay, so that it can never run again.
        """
        views = sorted(self.history.values(), key=lambda view: view.ended_at or 0)
        oldest = views[: -(HISTORY_JOBS - 1)]
        expired = [Record(JOB + view.id, (_STATES.index(view.state), 1), b"") for view in oldest]
        return [ended_record(ended), *expired]


def _is_retired(member_rank: tuple[int, int]) -> bool:
    return member_rank[0] % 2 == 1


def hearsay(members: Iterable[str]) -> list[Record]:
    """Return records of the lowest rank, for members that a node only remembers being told of."""
    return [Record(MEMBER + member, (0, 0), b"") for member in members if member]


def plan_record(plan: Plan) -> Record:
    """Return the record of a running job. A plan from a later checkpoint beats an earlier one."""
    return Record(JOB + plan.job, (0, plan.generation), msgspec.msgpack.encode(plan))


def ended_record(ended: Ended) -> Record:
    """Return the record of an ended job, which beats any of its plans."""
    return Record(JOB + ended.view.id, (_STATES.index(ended.view.state), 0), msgspec.msgpack.encode(ended))
