"""`mrjob.job`: the class that a script derives its job from."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

from mapreduce.compat.mrjob.api.protocol import JSONProtocol, RawValueProtocol
from mapreduce.compat.mrjob.api.step import PARTS, MRStep, SparkStep
from mapreduce.compat.mrjob.api.util import log_to_stream, to_lines
from mapreduce.compat.mrjob.options import add_standard_options, new_parser
from mapreduce.compat.mrjob.phases import phases_of
from mapreduce.compat.mrjob.top_level import TOP_LEVEL, Values, changed_since, plain_values

if TYPE_CHECKING:
    from mapreduce.compat.mrjob.runner import Runner
    from mapreduce.compat.mrjob.tasks import Task


class UsageError(Exception):
    pass


class MRJob:
    """A subclass defines `steps`, or else any of the methods that `MRStep` takes as keywords."""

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

    # A task sets it before `__init__`. The prefix keeps clear of scripts' names.
    _mr_task: Task | None = None
    _mr_has_asked_if_task = False

    def __init__(self, args: Sequence[str] | None = None) -> None:
        TOP_LEVEL.close()
        if args is None:
            args = self._mr_task.args if self._mr_task else sys.argv[1:]
        self._mr_args = list(args)
        self._mr_file_options: list[str] = []
        self._mr_overwritten: Values = {}  # what the script had before this constructor changed it
        self._mr_stdin: BinaryIO | None = None
        self._mr_stdout: BinaryIO | None = None
        self.arg_parser = new_parser()
        self.configure_args()
        self.load_args(self._mr_args)

    # Arguments

    def configure_args(self) -> None:
        add_standard_options(self.arg_parser)

    def add_passthru_arg(self, *args: Any, **kwargs: Any) -> None:
        self.arg_parser.add_argument(*args, **kwargs)

    def add_file_arg(self, *args: Any, **kwargs: Any) -> None:
        self._mr_file_options.append(self.arg_parser.add_argument(*args, **kwargs).dest)

    def pass_arg_through(self, opt_str: str) -> None:
        """Tasks get every option anyway."""

    def load_args(self, args: Sequence[str] | None) -> None:
        self.options = self.arg_parser.parse_intermixed_args(args or [])
        if self._mr_task:
            self._mr_task.adjust(self.options, self._mr_file_options)

    def is_task(self) -> bool:
        self._mr_has_asked_if_task = True
        return self._mr_task is not None

    # What the job is

    def steps(self) -> Sequence[Any]:
        if callable(getattr(type(self), "spark", None)):
            return [SparkStep()]
        parts = {name: getattr(self, name) for name in PARTS if callable(getattr(self, name, None))}
        commands = {name: part() for name, part in parts.items() if name.endswith(("_cmd", "_pre_filter"))}
        return [MRStep(**parts | commands)] if parts else []

    def input_protocol(self) -> Any:
        return self.INPUT_PROTOCOL()

    def internal_protocol(self) -> Any:
        return self.INTERNAL_PROTOCOL()

    def output_protocol(self) -> Any:
        return self.OUTPUT_PROTOCOL()

    def pick_protocols(self, step_num: int, step_type: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """Commands do not count: the first Python code reads the input, and the last writes the output."""
        phases = phases_of(self.steps())
        python = [(each.step, each.role) for each in phases if not each.command and each.role != "combiner"]
        own = step_num, "mapper" if step_type == "combiner" else step_type
        if own not in python:  # a combiner after a command
            return RawValueProtocol().read, RawValueProtocol().write
        writer = self.output_protocol() if own == python[-1] else self.internal_protocol()
        if step_type == "combiner":
            return writer.read, writer.write
        return (self.input_protocol() if own == python[0] else self.internal_protocol()).read, writer.write

    def sort_values(self) -> bool | None:
        return self.SORT_VALUES

    def jobconf(self) -> Mapping[str, Any]:
        return dict(self.JOBCONF)

    def files(self) -> Sequence[str]:
        return self._mr_beside_script(self.FILES)

    def dirs(self) -> Sequence[str]:
        return self._mr_beside_script(self.DIRS)

    def archives(self) -> Sequence[str]:
        return self._mr_beside_script(self.ARCHIVES)

    def hadoop_input_format(self) -> str | None:
        return self.HADOOP_INPUT_FORMAT

    def hadoop_output_format(self) -> str | None:
        return self.HADOOP_OUTPUT_FORMAT

    def partitioner(self) -> str | None:
        return self.PARTITIONER

    @classmethod
    def mr_job_script(cls) -> str | None:
        return getattr(sys.modules.get(cls.__module__), "__file__", None)

    def _mr_beside_script(self, paths: Sequence[str]) -> list[str]:
        if isinstance(paths, str):
            raise TypeError(f"FILES, DIRS and ARCHIVES must be lists, not strings such as {paths!r}")
        folder = os.path.dirname(self.mr_job_script() or "")
        return [path if "://" in path or path[:1] in "~$" else os.path.join(folder, path) for path in paths]

    # Inside a task

    def increment_counter(self, group: str, counter: str, amount: int = 1) -> None:
        if not isinstance(amount, int):
            raise TypeError(f"amount must be an integer, not {amount!r}")
        if self._mr_task:
            self._mr_task.count(group, counter, amount)

    def set_status(self, msg: str) -> None:
        """Hadoop needs it as a sign of life. Our tasks do not."""

    @property
    def stdin(self) -> BinaryIO:
        if self._mr_task:
            raise UsageError("A task cannot read its input from self.stdin here. Use mapper_raw.")
        return self._mr_stdin or sys.stdin.buffer

    @property
    def stdout(self) -> BinaryIO:
        if self._mr_task:
            raise UsageError("A task cannot write output to self.stdout here. Yield it.")
        return self._mr_stdout or sys.stdout.buffer

    @property
    def stderr(self) -> BinaryIO:
        return sys.stderr.buffer

    # Running it

    @classmethod
    def run(cls) -> None:
        before = plain_values(cls) if cls._mr_has_own_constructor() else {}
        job = cls()
        job._mr_overwritten = changed_since(before)
        job.execute()

    @classmethod
    def _mr_has_own_constructor(cls) -> bool:
        return cls.__init__ is not MRJob.__init__ or cls.load_args is not MRJob.load_args

    def execute(self) -> None:
        self.run_job()

    def run_job(self) -> None:
        with self.make_runner() as runner:
            runner.run()
            wanted = self.options.cat_output
            if wanted or (wanted is None and not self.options.output_dir):
                self.stdout.writelines(runner.cat_output())
                self.stdout.flush()

    def make_runner(self) -> Runner:
        from mapreduce.compat.mrjob.runner import Runner  # Tasks start without it.

        return Runner(self)

    def parse_output(self, chunks: Iterable[bytes]) -> Iterator[tuple[Any, Any]]:
        read = self.output_protocol().read
        return (read(line.rstrip(b"\r\n")) for line in to_lines(chunks))

    def sandbox(
        self, stdin: BinaryIO | None = None, stdout: BinaryIO | None = None, stderr: object = None
    ) -> MRJob:
        from io import BytesIO

        self._mr_stdin, self._mr_stdout = stdin or BytesIO(), stdout or BytesIO()
        return self

    @classmethod
    def set_up_logging(cls, quiet: bool = False, verbose: bool = False, stream: Any = None) -> None:
        if not quiet:
            log_to_stream("__main__", stream, debug=verbose)
