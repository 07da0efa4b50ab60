"""An MRJob, as a chain of our steps."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from mapreduce.compat.mrjob import adapters
from mapreduce.compat.mrjob.api import protocol
from mapreduce.compat.mrjob.api.compat import jobconf_from_dict
from mapreduce.compat.mrjob.definition import JobDefinition
from mapreduce.compat.mrjob.formats import InputCopies, InputLines, OutputLines, legible
from mapreduce.compat.mrjob.phases import Phase, phases_of
from mapreduce.compat.mrjob.sending import sendable
from mapreduce.compat.mrjob.state import may_keep_state
from mapreduce.compat.mrjob.tasks import TASK_SETTINGS, Recipe, as_variables
from mapreduce.compat.mrjob.top_level import TOP_LEVEL
from mapreduce.compat.mrjob.uploads import Uploads
from mapreduce.compat.mrjob.values import put_back
from mapreduce.compat.mrjob.wires import Wire
from mapreduce.config import MOST_PARTITIONS, MapReduce, Reducer, Sorted
from mapreduce.errors import JobFailed
from mapreduce.formats.base.reader import Reader
from mapreduce.options import RunOptions

# Their keys are the bytes before the first tab, so lines that are grouped by those have one key.
_KEYED = (
    protocol.JSONProtocol,
    protocol.RapidJSONProtocol,
    protocol.SimpleJSONProtocol,
    protocol.UltraJSONProtocol,
    protocol.PickleProtocol,
    protocol.ReprProtocol,
    protocol.TextProtocol,
    protocol.BytesProtocol,
)
# With these, Hadoop would cut, group or sort the lines in another way.
_RESHAPING = re.compile(r"key\.fields|comparator|partitioner|\.separator|record\.delimiter", re.IGNORECASE)
# mrjob's tasks run through these methods, and ours do not.
_NEVER_CALLED = (
    *("map_pairs", "combine_pairs", "reduce_pairs", "_combine_or_reduce_pairs"),
    *("run_mapper", "run_combiner", "run_reducer", "_read_input", "_wrap_protocols"),
    *("_pick_protocol_instances", "_mapper_output_protocol", "_get_step"),
)
# Python reads these only as it starts, and they can change a result.
_OF_THE_INTERPRETER = (
    "PYTHONHASHSEED",
    "PYTHONHOME",
    "PYTHONINTMAXSTRDIGITS",
    "PYTHONOPTIMIZE",
    "PYTHONUTF8",
)
_DIRECT = {
    "mapper": adapters.DirectMapper,
    "combiner": adapters.DirectCombiner,
    "reducer": adapters.DirectReducer,
}
_SPOOLED = {
    "mapper": adapters.SpooledMapper,
    "combiner": adapters.SpooledCombiner,
    "reducer": adapters.SpooledReducer,
}


class Translation:
    """Refuses what cannot be run, before any input is read."""

    def __init__(self, job: JobDefinition) -> None:
        self._job, self._name = job, type(job).__name__
        self._refuse_what_tasks_would_ignore()
        self.steps = list(job.steps())
        self._phases = phases_of(self.steps)
        if not self._phases:
            raise JobFailed(f"Cannot run {self._name}: it defines no mapper, reducer or steps().")
        for method in ("hadoop_input_format", "hadoop_output_format", "partitioner"):
            if java_class := getattr(job, method)():
                raise JobFailed(f"Cannot run {self._name}: its {method.upper()}, {java_class}, needs Hadoop.")
        with put_back(job._mr_overwritten):
            self._job_class = sendable(type(job))
        self._jobconfs = [self._jobconf(step["jobconf"]) for step in self.steps]
        self._uploads, self._sorts_values = Uploads.of(job), bool(job.sort_values())
        settings = [*TASK_SETTINGS, *(name for jobconf in self._jobconfs for name in jobconf)]
        TOP_LEVEL.check(
            as_variables(dict.fromkeys(settings, "")), self._uploads.files | self._uploads.archives
        )
        # The classes that each phase of Python code reads and writes with.
        self._protocols = {
            phase: tuple(map(_protocol_of, job.pick_protocols(phase.step, phase.role), ("read", "write")))
            for phase in self._phases
            if not phase.command
        }
        self._stateful = {phase for phase in self._phases if may_keep_state(job, phase)}

    def _refuse_what_tasks_would_ignore(self) -> None:
        for method in _NEVER_CALLED:
            if hasattr(type(self._job), method):
                raise JobFailed(
                    f"Cannot run {self._name}: it overrides {method}(), which is never called here. "
                    "Move that work into a mapper, combiner or reducer, or their _init and _final."
                )
        for name, value in self._job.options.cmdenv:
            if name in _OF_THE_INTERPRETER and (name, value) != ("PYTHONHASHSEED", "0"):
                raise JobFailed(
                    f"Cannot run {self._name}: tasks start no Python, so --cmdenv cannot set {name}."
                )

    def chain(self, inputs: Sequence[str | os.PathLike[str]], output_folder: str | None) -> MapReduce:
        source: Any = inputs
        for number in range(len(self.steps)):
            phases = {phase.role: phase for phase in self._phases if phase.step == number}
            code: dict[str, Any] = {role: self._adapter(phase) for role, phase in phases.items()}
            if "combiner" in code:
                code.setdefault("reducer", Reducer())
                if self._sorts_values:
                    code["combiner"] = adapters.Sorting(code["combiner"])
            source = MapReduce(
                source,
                **code,
                name=f"{self._name} step {number + 1}" if self.steps[1:] else None,
                reader=None if number else self._reader(),
                partitioner=Sorted() if self._may_be_a_sort(phases) else None,
                partitions=self._partitions(phases.get("reducer")),
                sort_values=self._sorts_values and "reducer" in phases,
                files=self._uploads.sources(),
                concurrency=self._job.options.num_cores,
            )
        if RunOptions.of().limit:
            source = MapReduce(source, legible)
        if output_folder is not None:
            source.output_folder, source.writer = output_folder, OutputLines()
        return source  # type: ignore[no-any-return]

    def _adapter(self, phase: Phase) -> object:
        index = self._phases.index(phase)
        incoming = self._wire_after(index - 1) if index else None if self._reader_decodes() else Wire.LINES
        recipe = Recipe(
            self._job_class,
            self._job._mr_args,
            phase,
            incoming,
            self._wire_after(index),
            self._jobconfs[phase.step],
            dict(self._job.options.cmdenv),
            self._uploads,
            may_keep_state=phase in self._stateful,
            is_undivided=self._is_undivided(phase),
        )
        return (_SPOOLED if self._is_spooled(phase) else _DIRECT)[phase.role](recipe)

    def _is_spooled(self, phase: Phase) -> bool:
        if phase.command or phase.pre_filter:
            return True
        return phase.role != "mapper" and self._protocols[phase][0] not in _KEYED

    def _wire_after(self, index: int) -> Wire:
        """A combiner sends on the wire that it receives from, so it and its neighbours must agree."""
        phases = self._phases
        first = index - (phases[index].role == "combiner")
        last = next((at for at in range(index + 1, len(phases)) if phases[at].role != "combiner"), None)
        if last is None or phases[first].command or any(map(self._is_spooled, phases[first + 1 : last + 1])):
            return Wire.LINES
        writes = [self._protocols[phase][1] for phase in phases[first:last]]
        reads = [self._protocols[phase][0] for phase in phases[first + 1 : last + 1]]
        if {*writes, *reads} != {protocol.JSONProtocol}:
            return Wire.LINES
        return Wire.JSON_TEXT if self._sorts_values else Wire.JSON

    def _reader(self) -> Reader:
        if self.steps[0]["mapper_raw"]:
            return InputCopies()
        as_stored = self._is_spooled(self._phases[0])
        return InputLines(self._reader_decodes(), as_stored)

    def _is_undivided(self, mapper: Phase) -> bool:
        if maps := jobconf_from_dict(self._jobconfs[mapper.step], "mapreduce.job.maps"):
            return bool(maps == "1")
        return mapper in self._stateful

    def _reader_decodes(self) -> bool:
        if self._is_spooled(first := self._phases[0]):
            return False
        return bool(self.steps[0]["mapper_raw"]) or self._protocols[first][0] is protocol.RawValueProtocol

    def _may_be_a_sort(self, phases: Mapping[str, Phase]) -> bool:
        """Scripts sort their output with one more step, since mrjob gives each reducer a range of keys."""
        last = next((phase for phase in reversed(self._phases) if phase.role == "reducer"), None)
        return bool(last and last.step and last in phases.values() and "combiner" not in phases)

    def _partitions(self, reducer: Phase | None) -> int | None:
        """One, as Hadoop has by default, wherever the number of reduce tasks could show in the result."""
        if not reducer:
            return None
        if (wanted := jobconf_from_dict(self._jobconfs[reducer.step], "mapreduce.job.reduces")) is not None:
            if not (wanted.isdecimal() and 1 <= int(wanted) <= MOST_PARTITIONS):
                raise JobFailed(
                    f"Cannot run step {reducer.step + 1}: it has a reducer, so mapreduce.job.reduces "
                    f"must be from 1 to {MOST_PARTITIONS:,}, not {wanted}."
                )
            return int(wanted)
        if reducer in self._stateful or self._is_spooled(reducer):
            return 1
        # The mappers that follow run at least once for each of its parts.
        later = self._phases[self._phases.index(reducer) + 1 :]
        following = takewhile(lambda phase: phase.role != "reducer", later)
        return 1 if any(phase.role == "mapper" and self._is_undivided(phase) for phase in following) else None

    def _jobconf(self, of_step: Mapping[str, Any]) -> dict[str, str]:
        given = {**self._job.jobconf(), **dict(self._job.options.jobconf), **of_step}
        jobconf = {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in given.items()
            if value is not None
        }
        for name in jobconf:
            if name.startswith(("map", "stream.", "num.key", "textinputformat.")) and _RESHAPING.search(name):
                raise JobFailed(
                    f"Cannot run {self._name}: the setting {name} needs Hadoop. Remove it to get what "
                    "mrjob's local runners give, which pass over it."
                )
        return jobconf


def _protocol_of(function: object, method: str) -> type | None:
    owner = getattr(function, "__self__", None)
    is_usual = getattr(function, "__func__", function) is getattr(type(owner), method, None)
    return type(owner) if is_usual else None
