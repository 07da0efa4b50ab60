"""The half of `MRJob` that defines a job. `job.py` adds the methods that run it.

The public methods have mrjob's names and meanings, and a script may override any of them. A phase is the
mapper, combiner or reducer of one step. A protocol is an object that writes a pair as a line, and reads it
back.
"""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO, Protocol

from mapreduce.compat.mrjob.api.protocol import JSONProtocol, RawValueProtocol
from mapreduce.compat.mrjob.api.step import PARTS, MRStep, SparkStep
from mapreduce.compat.mrjob.options import add_standard_options, new_parser
from mapreduce.compat.mrjob.phases import phases_of
from mapreduce.compat.mrjob.top_level import TOP_LEVEL
from mapreduce.compat.mrjob.values import Snapshot


class UsageError(Exception):
    """The script has called a method where it cannot be used."""


class RunningTask(Protocol):
    """What a job can ask of the task that it runs in."""

    args: list[str]  # the script's command line

    def adjust(self, options: Namespace, file_options: list[str]) -> None:
        """Change the script's options to what they are in a task, where a file has its uploaded name."""

    def count(self, group: object, name: object, amount: int) -> None:
        """Add to one of the step's counters."""


class JobDefinition:
    """Describes a job. A script defines `steps`, or any of the methods that `MRStep` takes as keywords."""

    INPUT_PROTOCOL: Any = RawValueProtocol
    INTERNAL_PROTOCOL: Any = JSONProtocol
    OUTPUT_PROTOCOL: Any = JSONProtocol
    SORT_VALUES: bool | None = None
    JOBCONF: Mapping[str, Any] = {}
    FILES: Sequence[str] = []
    DIRS: Sequence[str] = []
    ARCHIVES: Sequence[str] = []
    LIBJARS: Sequence[str] = []
    HADOOP_INPUT_FORMAT: str | None = None
    HADOOP_OUTPUT_FORMAT: str | None = None
    PARTITIONER: str | None = None

    # Our own attributes begin with `_mr_`, to avoid those of scripts. A task sets this one before `__init__`.
    _mr_task: RunningTask | None = None
    # Once a script has called `is_task`, making its job may do other things in a task than in the program.
    _mr_has_asked_if_task = False

    def __init__(self, args: Sequence[str] | None = None) -> None:
        TOP_LEVEL.close()  # The script's top level has ended, so what it does is no longer watched.
        if args is None:
            args = self._mr_task.args if self._mr_task else sys.argv[1:]
        self._mr_args = list(args)
        self._mr_file_options: list[str] = []
        self._mr_overwritten: Snapshot = {}  # earlier values of variables that the constructor changed
        self._mr_stdin: BinaryIO | None = None
        self._mr_stdout: BinaryIO | None = None
        self.arg_parser = new_parser()
        self.configure_args()
        self.load_args(self._mr_args)

    @classmethod
    def _mr_has_own_constructor(cls) -> bool:
        """Return whether making the job runs code of the script's, other than `configure_args`."""
        return cls.__init__ is not JobDefinition.__init__ or cls.load_args is not JobDefinition.load_args

    # Arguments

    def configure_args(self) -> None:
        """Add the standard options to `arg_parser`. A script overrides this to add its own."""
        add_standard_options(self.arg_parser)

    def add_passthru_arg(self, *args: Any, **kwargs: Any) -> None:
        """Add an option that tasks see too."""
        self.arg_parser.add_argument(*args, **kwargs)

    def add_file_arg(self, *args: Any, **kwargs: Any) -> None:
        """Add an option whose value is a file, which is put in each task's working folder."""
        self._mr_file_options.append(self.arg_parser.add_argument(*args, **kwargs).dest)

    def pass_arg_through(self, opt_str: str) -> None:
        """Do nothing, since tasks get every option anyway."""

    def load_args(self, args: Sequence[str] | None) -> None:
        """Parse the command line into `options`."""
        self.options = self.arg_parser.parse_intermixed_args(args or [])
        if self._mr_task:
            self._mr_task.adjust(self.options, self._mr_file_options)

    def is_task(self) -> bool:
        """Return whether this object was made in a task, and not by the script on the client."""
        self._mr_has_asked_if_task = True
        return self._mr_task is not None

    # What the job is

    def steps(self) -> Sequence[Any]:
        """Return the job's steps. By default there is one, of the methods that the class defines."""
        if callable(getattr(type(self), "spark", None)):
            return [SparkStep()]
        parts = {name: getattr(self, name) for name in PARTS if callable(getattr(self, name, None))}
        # The method for a command returns its text, which is what a step takes.
        commands = {name: part() for name, part in parts.items() if name.endswith(("_cmd", "_pre_filter"))}
        return [MRStep(**(parts | commands))] if parts else []

    def input_protocol(self) -> Any:
        """Return the protocol that reads the job's input."""
        return self.INPUT_PROTOCOL()

    def internal_protocol(self) -> Any:
        """Return the protocol for the lines between two phases."""
        return self.INTERNAL_PROTOCOL()

    def output_protocol(self) -> Any:
        """Return the protocol that writes the job's output."""
        return self.OUTPUT_PROTOCOL()

    def pick_protocols(self, step_num: int, step_type: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """Return the functions with which one mapper, combiner or reducer reads a line and writes one.

        Commands do not count: the first Python code reads the input, and the last writes the output. A
        combiner both reads and writes as its mapper writes.
        """
        phases = phases_of(self.steps())
        python = [(each.step, each.role) for each in phases if not each.command and each.role != "combiner"]
        role = "mapper" if step_type == "combiner" else step_type
        own = step_num, role
        if own not in python:  # It is a combiner that follows a command.
            return RawValueProtocol().read, RawValueProtocol().write
        writer = self.output_protocol() if own == python[-1] else self.internal_protocol()
        if step_type == "combiner":
            return writer.read, writer.write
        reader = self.input_protocol() if own == python[0] else self.internal_protocol()
        return reader.read, writer.write

    def sort_values(self) -> bool | None:
        """Return whether a reducer gets its values in the order of their bytes."""
        return self.SORT_VALUES

    def jobconf(self) -> Mapping[str, Any]:
        """Return Hadoop's settings for every step."""
        return dict(self.JOBCONF)

    def files(self) -> Sequence[str]:
        """Return the files to put in each task's working folder."""
        return self._mr_beside_script(self.FILES)

    def dirs(self) -> Sequence[str]:
        """Return the folders to put in each task's working folder."""
        return self._mr_beside_script(self.DIRS)

    def archives(self) -> Sequence[str]:
        """Return the archives to unpack in each task's working folder."""
        return self._mr_beside_script(self.ARCHIVES)

    def hadoop_input_format(self) -> str | None:
        """Return the Java class that reads the input. A job that has one is refused."""
        return self.HADOOP_INPUT_FORMAT

    def hadoop_output_format(self) -> str | None:
        """Return the Java class that writes the output. A job that has one is refused."""
        return self.HADOOP_OUTPUT_FORMAT

    def partitioner(self) -> str | None:
        """Return the Java class that partitions the keys. A job that has one is refused."""
        return self.PARTITIONER

    @classmethod
    def mr_job_script(cls) -> str | None:
        """Return the path of the file that defines the job."""
        return getattr(sys.modules.get(cls.__module__), "__file__", None)

    def _mr_beside_script(self, paths: Sequence[str]) -> list[str]:
        """Return these paths with each relative one starting from the script's folder."""
        if isinstance(paths, str):
            raise TypeError(f"FILES, DIRS and ARCHIVES must be lists, not strings such as {paths!r}")
        folder = os.path.dirname(self.mr_job_script() or "")
        return [path if "://" in path or path[:1] in "~$" else os.path.join(folder, path) for path in paths]

    # Inside a task

    def increment_counter(self, group: str, counter: str, amount: int = 1) -> None:
        """Add to a counter. Outside a task it has no effect."""
        if not isinstance(amount, int):
            raise TypeError(f"amount must be an integer, not {amount!r}")
        if self._mr_task:
            self._mr_task.count(group, counter, amount)

    def set_status(self, msg: str) -> None:
        """Do nothing. Hadoop needs this as a sign of life, and our tasks do not."""

    @property
    def stdin(self) -> BinaryIO:
        """The stream that the job reads if it is given no input."""
        if self._mr_task:
            raise UsageError("A task cannot read its input from self.stdin here. Use mapper_raw.")
        return self._mr_stdin or sys.stdin.buffer

    @property
    def stdout(self) -> BinaryIO:
        """The stream that the job's output is printed to."""
        if self._mr_task:
            raise UsageError("A task cannot write output to self.stdout here. Yield it.")
        return self._mr_stdout or sys.stdout.buffer

    @property
    def stderr(self) -> BinaryIO:
        return sys.stderr.buffer
