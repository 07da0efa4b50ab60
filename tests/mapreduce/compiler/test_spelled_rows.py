"""The core spells records, times, decimals, reordered columns and partition folders as the writers do."""

import random
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import pytest

from mapreduce import MapReduce
from mapreduce.formats import Csv, JsonLines, Text
from mapreduce.planning import partition_counts
from mapreduce.planning.rules import small_outputs
from mapreduce.reducers import Count
from mapreduce.tasks.output import batching, folders
from tests.mapreduce.compiler.test_spelling import no_origins, spelled, written  # noqa: F401
from tests.support.both_ways import both_ways


class Point(NamedTuple):
    x: object
    y: object


T = TypeVar("T")


class Labelled(NamedTuple, Generic[T]):
    x: T
    y: int


@dataclass
class Pixel:
    x: object
    y: object


def scalars():
    generator = random.Random(1)
    zones = [None, UTC, timezone(-timedelta(hours=3, minutes=30))]
    yield from (datetime(2027, 1, 2, 3, 4, 5, part, zone) for part in (0, 70) for zone in zones)
    yield from (date(2027, 1, 2), date(999, 1, 2), 0.0, -0.0, 1e-4, 99e-6, 1e14, 1e15, 0.1 + 0.2)
    yield from map(Decimal, ["0", "-0.00", "-1.50", "0.000001", "0.0000001", "1E+3", "9" * 18, "9" * 30])
    for _ in range(100):
        yield round(generator.uniform(-1, 1) * 10 ** generator.randint(-5, 16), generator.randint(0, 9))


@pytest.mark.parametrize("writer", [Text(), JsonLines(), Csv(), Csv(columns=["value", "none", "key"])])
def test_scalars_are_spelled_as_the_writer_would(writer):
    pairs = [(scalar, scalar) for scalar in scalars()]
    lines = [text for _, text in spelled(writer, ("a", 1), pairs)]
    assert written(writer, [("a", 1)]) + b"".join(lines) == written(writer, [("a", 1), *pairs])


def as_point(number, line):
    yield number, Point(line, date(2027, 1, 1 + number % 3))


def as_labelled(number, line):
    yield number, Labelled(line, number)


def as_pixel(number, line):
    yield number, Pixel(line, Decimal(number) / 4)


def nested(number, line):
    yield number, {"x": Pixel(Point(number, line), None), "y": number % 2 == 0}


def mixed(number, line):
    if number % 50 == 49:
        yield number, Pixel(line, 1)
    else:
        yield number, line


def by_thirds(number, line):
    yield number, {"x": "=A1" if number % 170 == 0 else line, "y": [None, "a/b", 7][number % 3]}


def late_folders(number, line):
    yield (number, number // 40), {"x": line, "y": number % 2}


def reordered_in_one_folder(number, line):
    if number == 300:
        yield number, {"y": 1, "z": 2, "x": line}
    else:
        yield number, {"x": line, "y": number // 300, "z": 3}


def bad_folder(number, line):
    yield number, {"x": line, "y": Decimal(1) if number == 500 else 1}


def by_nans(number, line):
    yield number, {"x": line, "y": 1.0 if number < 300 else float("nan" if number % 2 else "-nan")}


@pytest.fixture
def spelled_lines(work, monkeypatch):
    """Give the sizes of the chunks that the core spells, in jobs on the 600 lines of `in.txt`."""
    monkeypatch.setattr(batching, "FEW_PAIRS", 10)
    monkeypatch.setattr(batching, "CREDIT_LINES", 10)
    monkeypatch.setattr(small_outputs, "ONE_PART_BYTES", 0)
    (work / "in.txt").write_text("some, words\n" * 600)
    counts, take = [], batching.WriterBatches._spelled

    def counting(*given, **named):
        batch = take(*given, **named)
        counts.extend(chunk.records for chunk in getattr(batch, "lines", [batch]))
        return batch

    monkeypatch.setattr(batching.WriterBatches, "_spelled", counting)
    return counts


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("mapper", "writer"),
    [
        (as_point, Text()),
        (as_point, Csv(partition_by="y")),
        (as_pixel, Csv(columns=["y", "key", "x"])),
        (as_pixel, JsonLines()),
        (as_labelled, Csv()),
        (nested, Text()),
        (nested, JsonLines(partition_by="y", compression="gzip")),
        (mixed, JsonLines()),
        (late_folders, Csv(key=("n", "group"), partition_by=["y", "group"])),
        (by_thirds, Csv(partition_by="y", columns=["x", "y", "key"])),
        (reordered_in_one_folder, Csv(partition_by="y")),
        (by_nans, Csv(partition_by="y")),
        (bad_folder, Csv(partition_by="y")),
    ],
)
def test_a_job_writes_the_same_with_spelled_lines(spelled_lines, mapper, writer):
    both_ways(lambda: MapReduce("in.txt", mapper, None, "out", split_size="1MB", writer=writer))
    assert sum(spelled_lines) > 20


@pytest.mark.compiled
def test_spelling_goes_on_soon_after_a_rare_pair_that_it_cannot_take(spelled_lines):
    both_ways(lambda: MapReduce("in.txt", by_thirds, None, "out", split_size="1MB", writer=Csv()))
    assert sum(spelled_lines) > 550


@pytest.mark.compiled
@pytest.mark.parametrize(("reducer", "least"), [(None, 1000), (Count(), 500)], ids=["in order", "by group"])
def test_small_parts_are_spelled_again_when_they_are_joined(spelled_lines, monkeypatch, reducer, least):
    monkeypatch.setattr(small_outputs, "ONE_PART_BYTES", 1)
    monkeypatch.setattr(partition_counts, "default_partitions", lambda _: 2)
    both_ways(lambda: MapReduce("in.txt", as_labelled, reducer, "out", split_size="4kB", writer=Csv()))
    assert len(list(Path("out").glob("part-*"))) == 1
    assert sum(spelled_lines) > least


def folder_each(number, line):
    yield number, {"x": "=A1" if number % 20 == 0 else line, "y": number % 40}


@pytest.mark.compiled
def test_spelling_stops_if_folders_get_few_lines_at_once(spelled_lines):
    both_ways(
        lambda: MapReduce("in.txt", folder_each, None, "out", split_size="1MB", writer=Csv(partition_by="y"))
    )
    assert 0 < sum(spelled_lines) < 20


@pytest.mark.compiled
def test_the_lines_of_folders_keep_their_order_when_they_spill(spelled_lines, monkeypatch):
    sorters, sorter = [], folders.Sorter
    monkeypatch.setattr(batching, "FOLDER_LINES_BYTES", 1)
    monkeypatch.setattr(folders, "Sorter", lambda _, spills: sorters.append(sorter(1, spills)) or sorters[-1])
    both_ways(
        lambda: MapReduce("in.txt", as_point, None, "out", split_size="1MB", writer=Csv(partition_by="y"))
    )
    assert sum(spelled_lines) > 500
    assert sorters[-1].spills
