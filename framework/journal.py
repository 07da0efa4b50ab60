"""What must outlast a master: records that merge by one rule, so that any two journals can be joined."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from framework.plan import Plan
from framework.views import JobState, JobView

HISTORY_JOBS = 100
JOB = "job/"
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
        return changed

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
        return msgspec.msgpack.decode(self.records[JOB + job].value, type=Plan)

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


def plan_record(plan: Plan) -> Record:
    return Record(JOB + plan.job, (0, plan.generation), msgspec.msgpack.encode(plan))


def ended_record(ended: Ended) -> Record:
    return Record(JOB + ended.view.id, (_STATES.index(ended.view.state), 0), msgspec.msgpack.encode(ended))
