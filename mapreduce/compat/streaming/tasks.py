"""The stages of a Streaming job. Lines pass between the pipes and the core many at a time."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.commands.lines import read_lines
from mapreduce.commands.locales import is_locale_variable
from mapreduce.commands.reach import check_first_record
from mapreduce.commands.script import Script
from mapreduce.commands.workplace import Workplace
from mapreduce.compat.archives import unpacked
from mapreduce.compat.piping import CHUNK_BYTES, Pipe
from mapreduce.compat.streaming.aggregate import aggregate
from mapreduce.compat.streaming.jobconf import as_variables
from mapreduce.compat.streaming.keys import Cut, KeyOrder
from mapreduce.core.leaves.text import count_line_feeds
from mapreduce.core.native import Writer
from mapreduce.core.sorter import Sorter
from mapreduce.formats.streams.source import Split
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.output import Output
from mapreduce.storage.side import fetch
from mapreduce.tasks.arguments import Arguments
from mapreduce.tasks.output.parts import hand_in, write_staged
from mapreduce.tasks.sinks.blocks import BUFFER_BYTES, BlockSender, Partitioner

Chunks = Iterator[bytes]  # of whole lines
Properties = Mapping[str, object]
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.ASCII)
_REMEDY = "Print the result, or put $mapreduce_task_id in the file's name."


@dataclass(frozen=True)
class MapArguments(Arguments):
    first: int  # the number of the first split
    splits: list[Split]
    reducers_scripts: dict[str, InputFile]


@dataclass(frozen=True)
class Command:
    script: Script
    of_task: Mapping[str, str]  # from `mapreduce.map.env` and its like, in which `$NAME` is expanded
    variables: Mapping[str, str]
    archives: Mapping[str, InputFile]
    may_fail: bool
    uncounted: Collection[str] = ()  # the names of the reducer's scripts, for a mapper or combiner

    def run(self, chunks: Chunks, place: str, properties: Properties, task: TaskContext) -> Chunks:
        with Workplace(self.script, task) as workplace:
            script, folder = replace(self.script, text=workplace.install()), workplace.folder
            for name, archive in self.archives.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).symlink_to(unpacked(fetch(archive, task), task))
            for name in self.uncounted:
                workplace.lend_uncounted(name, MapArguments.of(task).reducers_scripts[name])
            (side_output := workplace.root / "output").mkdir()
            environment = self._environment(
                workplace, {**properties, "mapreduce.task.output.dir": side_output}
            )
            watch = workplace.watch(environment)
            with Pipe(
                script,
                place,
                lambda group, name, amount: task.counters.update({f"{group}.{name}": amount}),
                folder=folder,
                environment=environment,
                scratch=workplace.root,
                may_fail=self.may_fail,
            ) as pipe:
                yield from map(_with_line_feeds, pipe.run(watch.feeding(pipe.pid, chunks)))
            workplace.check_writes(watch, place, _REMEDY)
            workplace.check_uncounted()
            _check_no_side_output(side_output, place)

    def _environment(self, workplace: Workplace, properties: Properties) -> dict[str, str]:
        inherited = workplace.environment() | {"PWD": str(workplace.folder)}

        def expanded(text: str) -> str:
            return _VARIABLE.sub(lambda match: inherited.get(match[1] or match[2], ""), text)

        given = {name: expanded(text) for name, text in self.of_task.items()} | dict(self.variables)
        if any(map(is_locale_variable, given)):  # Ours would override the locale that the job asks for.
            inherited = {name: value for name, value in inherited.items() if not is_locale_variable(name)}
        environment = inherited | given | as_variables(properties)
        environment["PATH"] = os.pathsep.join([*os.get_exec_path(environment), str(workplace.folder)])
        return environment


def _check_no_side_output(folder: Path, place: str) -> None:
    if names := os.listdir(folder):
        raise TaskError(
            f"Job failed in {place}: the command wrote {min(names)} in $mapreduce_task_output_dir. "
            "Hadoop would add it to the output, which is not supported. Print its content instead."
        )


def _with_line_feeds(text: bytes) -> bytes:
    """For Hadoop, CRLF and a lone CR end a line too."""
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _of_task(kind: str, number: int, task: TaskContext) -> Properties:
    name = f"local_{task.attempt.job}_{kind}_{number:06}"
    return {
        "mapreduce.job.id": f"job_local_{task.attempt.job}",
        "mapreduce.task.ismap": str(kind == "m").lower(),
        "mapreduce.task.partition": number,
        "mapreduce.task.id": f"task_{name}",
        "mapreduce.task.attempt.id": f"attempt_{name}_{task.attempt.id}",
    }


@dataclass(frozen=True)
class Mapper:
    """Runs the command once for each of a task's splits."""

    command: Command | None
    input_cut: Cut | None  # None if the input's lines have no keys

    def outputs(self, task: TaskContext) -> Iterator[tuple[int, Chunks]]:
        arguments = MapArguments.of(task)
        first, splits = arguments.first, arguments.splits
        for number, split in enumerate(splits, first):
            chunks = self._read(split, task)
            if self.command:
                properties = {
                    **_of_task("m", number, task),
                    "mapreduce.map.input.file": split.file.location,
                    "mapreduce.map.input.start": split.start,
                    "mapreduce.map.input.length": split.end - split.start,
                }
                chunks = self.command.run(chunks, f"map, at {split}", properties, task)
            yield number, chunks

    def _read(self, split: Split, task: TaskContext) -> Chunks:
        task.stats["input_bytes"] += split.end - split.start
        for number, read in enumerate(read_lines(split, CHUNK_BYTES, task)):
            text = _with_line_feeds(read if number or split.start else read.removeprefix(BOM_UTF8))
            if self.command and not number:
                check_first_record(text, task)
            if self.input_cut:
                text = self.input_cut.cutter().rejoin(text)
            task.stats["records_read"] += count_line_feeds(text)
            yield text


@dataclass(frozen=True)
class PartWriter:
    output: Output
    compression: str | None
    lazy: bool  # no file for no lines

    def write(self, number: int, chunks: Chunks, task: TaskContext) -> None:
        def fill(part: BinaryIO) -> int:
            lines = 0
            for text in chain([first], chunks):
                part.write(text)
                lines += count_line_feeds(text)
            task.stats["records_written"] += lines
            return lines

        if (first := next(chunks, b"")) or not self.lazy:
            hand_in(write_staged(self.output, number, fill, task, self.compression), task)


@dataclass(frozen=True)
class MapOnly:
    mapper: Mapper
    cut: Cut
    parts: PartWriter

    def __call__(self, task: TaskContext) -> None:
        for number, chunks in self.mapper.outputs(task):
            self.parts.write(number, map(self.cut.cutter().rejoin, chunks), task)


@dataclass(frozen=True)
class Combiner:
    """Runs once, on all that a task has mapped."""

    command: Command
    input_cut: Cut  # of the mapper's lines

    def run(self, chunks: Iterable[bytes], order: KeyOrder, budget_bytes: int, task: TaskContext) -> Chunks:
        codec, sorter = order.codec(self.input_cut), Sorter(budget_bytes, task.spills)
        writer = Writer(1, min(BUFFER_BYTES, budget_bytes // 8))
        for text in chain(chunks, [b""]):
            codec.encode(text, writer)
            if writer.over_budget or not text:
                for _, frame in writer.take(everything=not text):
                    sorter.add(frame)
        task.stats["pairs_mapped"] += writer.pairs
        if writer.pairs:
            arguments = MapArguments.of(task)
            number, splits = arguments.first, arguments.splits
            place = f"combine, at {splits[0]}" + f" and {len(splits) - 1} more" * (len(splits) > 1)
            lines = codec.decode(sorter.stream(), CHUNK_BYTES)
            yield from self.command.run(lines, place, _of_task("m", number, task), task)
        task.stats["spills"] += sorter.spills


@dataclass(frozen=True)
class Map:
    mapper: Mapper
    combiner: Combiner | None
    cut: Cut  # of the combiner's lines, or else the mapper's
    order: KeyOrder
    partitions: int
    budget_bytes: int

    def __call__(self, task: TaskContext) -> None:
        chunks: Chunks = chain.from_iterable(chunks for _, chunks in self.mapper.outputs(task))
        if self.combiner:
            chunks = self.combiner.run(chunks, self.order, self.budget_bytes, task)
        codec = self.order.codec(self.cut)
        sender = BlockSender(Partitioner(self.partitions), self.budget_bytes, task)
        for text in chunks:
            codec.encode(text, sender.writer)
            sender.send_if_full()
        sender.finish()
        if not self.combiner:
            task.stats["pairs_mapped"] += sender.writer.pairs


@dataclass(frozen=True)
class Reduce:
    mapped: str
    order: KeyOrder
    command: Command | None
    aggregates: bool
    cut: Cut  # of the command's lines
    parts: PartWriter
    budget_bytes: int

    def __call__(self, task: TaskContext) -> None:
        number, sorter, is_empty = task.attempt.task, Sorter(self.budget_bytes, task.spills), True
        for frame in task.frames(self.mapped, number):
            sorter.add(frame)
            task.advance(len(frame) // 2)
            is_empty = False
        chunks = self.order.codec(self.cut).decode(sorter.stream(), CHUNK_BYTES)
        if self.aggregates:
            chunks = aggregate(chunks, self.cut.joiner)
        elif self.command and not is_empty:  # Hadoop keeps nothing from a reducer that had no input.
            place = f"reduce, at partition {number}"
            reduced = self.command.run(chunks, place, _of_task("r", number, task), task)
            chunks = map(self.cut.cutter().rejoin, reduced)
        self.parts.write(number, chunks, task)
        task.stats["spills"] += sorter.spills
