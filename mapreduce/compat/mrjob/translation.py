"""Translates an mrjob job to a chain of our steps.

A phase is the mapper, combiner or reducer of one of the job's steps, and an adapter is our class that runs
one. A protocol is mrjob's encoding of pairs as lines. A wire is how pairs travel between two phases here.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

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

# In these protocols the key is the bytes before the first tab, so lines grouped by those bytes have one key.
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
# With settings whose names match this, Hadoop would cut, group or sort the lines in another way.
_RESHAPING = re.compile(r"key\.fields|comparator|partitioner|\.separator|record\.delimiter", re.IGNORECASE)
# mrjob's tasks run through these methods, and ours do not.
_NEVER_CALLED = (
    *("map_pairs", "combine_pairs", "reduce_pairs", "_combine_or_reduce_pairs"),
    *("run_mapper", "run_combiner", "run_reducer", "_read_input", "_wrap_protocols"),
    *("_pick_protocol_instances", "_mapper_output_protocol", "_get_step"),
)
# Python reads these variables only as it starts, and they can change a result.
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


class _Protocols(NamedTuple):
    """Holds the classes that a phase reads and writes with. None is for a function that is no protocol's."""

    reads: type | None
    writes: type | None


class Translation:
    """Works out how each phase of a job will run. It refuses what cannot, before any input is read."""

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
        # Tasks run the job's constructor again, so the variables that it changed are sent as they were.
        with put_back(job._mr_overwritten):
            self._job_class = sendable(type(job))
        self._jobconfs = [self._jobconf(step["jobconf"]) for step in self.steps]
        self._uploads = Uploads.of(job)
        self._sorts_values = bool(job.sort_values())
        settings = [*TASK_SETTINGS, *(name for jobconf in self._jobconfs for name in jobconf)]
        # This refuses a script whose top level has looked for a setting or a file that only tasks have.
        TOP_LEVEL.check(
            as_variables(dict.fromkeys(settings, "")), self._uploads.files | self._uploads.archives
        )
        self._protocols = {phase: _protocols_of(job, phase) for phase in self._phases if not phase.command}
        # These phases may keep state between records or keys, so their result can depend on the division.
        self._stateful = {phase for phase in self._phases if may_keep_state(job, phase)}

    def _refuse_what_tasks_would_ignore(self) -> None:
        """Refuse a job that overrides a method of mrjob's tasks, or sets an option of the interpreter."""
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
        """Make one of our steps for each of the job's, each reading the one before, and return the last."""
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
                name=f"{self._name} step {number + 1}" if len(self.steps) > 1 else None,
                reader=self._reader() if number == 0 else None,
                partitioner=Sorted() if self._may_be_a_sort(phases) else None,
                partitions=self._partitions(phases.get("reducer")),
                sort_values=self._sorts_values and "reducer" in phases,
                files=self._uploads.sources(),
                concurrency=self._job.options.num_cores,
            )
        # A trial prints its first pairs, so one more step makes them show as the text of their lines.
        if RunOptions.of().limit:
            source = MapReduce(source, legible)
        if output_folder is not None:
            source.output_folder, source.writer = output_folder, OutputLines()
        return source  # type: ignore[no-any-return]

    def _adapter(self, phase: Phase) -> object:
        """Return our mapper, combiner or reducer that runs a phase."""
        index = self._phases.index(phase)
        recipe = Recipe(
            job_class=self._job_class,
            args=self._job._mr_args,
            phase=phase,
            incoming=self._wire_before(index),
            outgoing=self._wire_after(index),
            jobconf=self._jobconfs[phase.step],
            variables=dict(self._job.options.cmdenv),
            uploads=self._uploads,
            may_keep_state=phase in self._stateful,
            is_undivided=self._is_undivided(phase),
        )
        classes = _SPOOLED if self._is_spooled(phase) else _DIRECT
        return classes[phase.role](recipe)

    def _wire_before(self, index: int) -> Wire | None:
        """Return the wire that a phase receives from, or None if the reader gives it the script's pairs."""
        if index > 0:
            return self._wire_after(index - 1)
        return None if self._reader_decodes() else Wire.LINES

    def _is_spooled(self, phase: Phase) -> bool:
        """Return whether a phase is spooled: it gathers its lines in a file, and then runs on them all.

        A command or a filter needs that, and so does a protocol whose keys show only once it reads the lines.
        """
        if phase.command or phase.pre_filter:
            return True
        return phase.role != "mapper" and self._protocols[phase].reads not in _KEYED

    def _wire_after(self, index: int) -> Wire:
        """Return the wire that a phase sends on, which is the quickest that gives mrjob's result.

        A combiner sends on the wire that it receives from, so it and both its neighbours must agree.
        """
        phases = self._phases
        # The wire runs from the mapper or reducer `first`, through any combiner, to the next one, `last`.
        first = index - 1 if phases[index].role == "combiner" else index
        last = next((at for at in range(index + 1, len(phases)) if phases[at].role != "combiner"), None)
        if last is None:  # It ends in the job's output.
            return Wire.LINES
        senders, receivers = phases[first:last], phases[first + 1 : last + 1]
        # A command prints lines, and a spooled phase gathers them.
        if phases[first].command or any(map(self._is_spooled, receivers)):
            return Wire.LINES
        writes = [self._protocols[phase].writes for phase in senders]
        reads = [self._protocols[phase].reads for phase in receivers]
        if {*writes, *reads} != {protocol.JSONProtocol}:
            return Wire.LINES
        return Wire.JSON_TEXT if self._sorts_values else Wire.JSON

    def _reader(self) -> Reader:
        """Return the reader of the job's input."""
        if self.steps[0]["mapper_raw"]:
            return InputCopies()
        return InputLines(as_text=self._reader_decodes(), as_stored=self._is_spooled(self._phases[0]))

    def _is_undivided(self, mapper: Phase) -> bool:
        """Return whether a mapper must get each file, or each part of the step before, whole."""
        if maps := jobconf_from_dict(self._jobconfs[mapper.step], "mapreduce.job.maps"):
            return bool(maps == "1")
        return mapper in self._stateful

    def _reader_decodes(self) -> bool:
        """Return whether the reader gives the first mapper its arguments, with no protocol in between."""
        first = self._phases[0]
        if self._is_spooled(first):
            return False
        return bool(self.steps[0]["mapper_raw"]) or self._protocols[first].reads is protocol.RawValueProtocol

    def _may_be_a_sort(self, phases: Mapping[str, Phase]) -> bool:
        """Return whether a step with these phases may be there to sort the job's output.

        Scripts do that with one more step, since mrjob gives each reducer a range of keys.
        """
        last = next((phase for phase in reversed(self._phases) if phase.role == "reducer"), None)
        return bool(last and last.step > 0 and last in phases.values() and "combiner" not in phases)

    def _partitions(self, reducer: Phase | None) -> int | None:
        """Return the number of reduce tasks, or None to leave it to the planner.

        If the job sets no number and the number could affect the result, it is one, as by default in Hadoop.
        """
        if not reducer:
            return None
        wanted = jobconf_from_dict(self._jobconfs[reducer.step], "mapreduce.job.reduces")
        if wanted is not None:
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
        if any(phase.role == "mapper" and self._is_undivided(phase) for phase in following):
            return 1
        return None

    def _jobconf(self, of_step: Mapping[str, Any]) -> dict[str, str]:
        """Return all of a step's Hadoop settings as text, or refuse one that only Hadoop could apply."""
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


def _protocols_of(job: JobDefinition, phase: Phase) -> _Protocols:
    read, write = job.pick_protocols(phase.step, phase.role)
    return _Protocols(reads=_protocol_of(read, "read"), writes=_protocol_of(write, "write"))


def _protocol_of(function: object, method: str) -> type | None:
    """Return the class whose method of this name the function is, or None if it is anything else."""
    owner = getattr(function, "__self__", None)
    is_usual = getattr(function, "__func__", function) is getattr(type(owner), method, None)
    return type(owner) if is_usual else None
