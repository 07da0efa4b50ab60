"""What must outlast a master: records that merge by one rule, so that any two journals can be joined."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from framework.plan import Plan
from framework.views import JobState, JobView

HISTORY_JOBS = 100
JOB = "job/"
MEMBER = "member/"  # and its id; the rank is even while it is a member, and odd once it is retired
POSITION = "position"  # its rank is the epoch number and revision of the last write
_STATES: tuple[JobState, ...] = ("running", "failed", "cancelled", "succeeded")  # later beats earlier


class Record(Struct, frozen=True, array_like=True):
    key: str
    rank: tuple[int, int]
    value: bytes

    def beats(self, other: "Record | None") -> bool:
        return other is None or (self.rank, self.value) > (other.rank, other.value)


class Ended(Struct, frozen=True):
    view: JobView
    output: bytes = b""  # the end of what its tasks printed


class Journal:
    """The records in memory. Whoever changes it stores what `merge` returns."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.records: dict[str, Record] = {}
        self.history: dict[str, JobView] = {}  # ended jobs whose details are kept, without their attempts
        self.members: dict[str, str] = {}  # the masters and backups that have held it, with their hosts
        self.merge(records)

    def merge(self, records: Iterable[Record]) -> list[Record]:
        """Keep the higher-ranked record for each key. Returns those that changed something."""
        changed = []
        for record in records:
            if record.beats(self.records.get(record.key)):
                self.records[record.key] = record
                changed.append(record)
                if record.key.startswith(JOB):
                    job = record.key.removeprefix(JOB)
                    self.history.pop(job, None)
                    if ended := self.ended(job):
                        self.history[job] = msgspec.structs.replace(ended.view, attempts=())
                elif record.key.startswith(MEMBER) and record.rank[0] % 2:
                    self.members.pop(record.key.removeprefix(MEMBER), None)
                elif record.key.startswith(MEMBER):
                    self.members[record.key.removeprefix(MEMBER)] = record.value.decode()
        return changed

    def rank(self, key: str) -> tuple[int, int]:
        return self.records[key].rank if key in self.records else (0, 0)

    def admitting(self, member: str, host: str) -> Record:
        """A retired member that comes back is a member again."""
        number = self.rank(MEMBER + member)[0]
        return Record(MEMBER + member, (number + number % 2, 0), host.encode())

    def retiring(self, member: str) -> Record:
        return Record(MEMBER + member, (self.rank(MEMBER + member)[0] | 1, 0), b"")

    def describe(self, members: Iterable[str]) -> str:
        return ", ".join(f"{id_} on {host}" if (host := self.members.get(id_)) else id_ for id_ in members)

    def under(self, prefix: str) -> Iterator[Record]:
        return (record for key, record in self.records.items() if key.startswith(prefix))

    def words(self, key: str) -> list[str]:
        return self.records[key].value.decode().split() if key in self.records else []

    def state(self, job: str) -> JobState | None:
        record = self.records.get(JOB + job)
        return _STATES[record.rank[0]] if record else None

    def plan(self, job: str) -> Plan | None:
        if self.state(job) != "running":
            return None
        fields = msgspec.msgpack.decode(self.records[JOB + job].value)
        return msgspec.convert({"release": "0.1.0"} | fields, Plan)  # That release left its number out.

    def ended(self, job: str) -> Ended | None:
        if self.state(job) in (None, "running") or not (value := self.records[JOB + job].value):
            return None
        return msgspec.msgpack.decode(value, type=Ended)

    def ending(self, ended: Ended) -> list[Record]:
        """The job's record, and those that make room for it in the history.

        The id and state of a job that leaves the history stay, so that it can never run again.
        """
        oldest = sorted(self.history.values(), key=lambda view: view.ended_at or 0)[: 1 - HISTORY_JOBS]
        expired = [Record(JOB + view.id, (_STATES.index(view.state), 1), b"") for view in oldest]
        return [ended_record(ended), *expired]


def hearsay(members: Iterable[str]) -> list[Record]:
    """Records of the lowest rank, for members that a node only remembers from an earlier roster."""
    return [Record(MEMBER + member, (0, 0), b"") for member in members if member]


def plan_record(plan: Plan) -> Record:
    return Record(JOB + plan.job, (0, plan.generation), msgspec.msgpack.encode(plan))


def ended_record(ended: Ended) -> Record:
    return Record(JOB + ended.view.id, (_STATES.index(ended.view.state), 0), msgspec.msgpack.encode(ended))
