"""Fusing must not show."""

import decimal
import json
import os
import random
import re
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce import BatchMapper, Items, JobFailed, Mapper, MapReduce, Sorted, explain, mapreduce, submit
from mapreduce.context import Context
from mapreduce.reducers import Count
from tests.support.jobs import add, collect
from tests.support.programs import parts, python, write

pytestmark = pytest.mark.usefixtures("work")


@dataclass
class Box:
    items: list


def number_in(value):
    """Return the number that any of the mappers below has wrapped."""
    while not isinstance(value, int):
        value = value.items if isinstance(value, Box) else value["n"] if isinstance(value, dict) else value[0]
    return value


class Rows(Mapper):
    def __init__(self, does, bad):
        self.does, self.bad = does, bad

    def setup(self):
        self.row = {"n": 0, "seen": []}

    def map(self, key, value):
        number = number_in(value)
        self.context.count(self.does)
        if self.does == "reuses":  # Only a copy on emit keeps these apart.
            self.row["n"] = number
            yield key, self.row
            self.row["n"] = number + 1
            yield key, self.row
        elif self.does == "changes":  # The step before must not see this.
            if isinstance(value, dict):
                value["seen"].append(key)
            yield key, value
        elif self.does == "shares":
            inner = [number]
            yield key, (inner, inner)
        elif self.does == "asks":
            yield key, number + (isinstance(value, tuple) and value[0] is value[-1])
        elif self.does == "boxes":
            yield key, Box([number])
        elif self.does == "rekeys":
            yield number % 7, number
        elif number % 3:
            yield key, value
        if number == self.bad:
            raise ValueError(f"bad {number}")


class Batches(BatchMapper):
    batch_size = 5

    def __init__(self, bad):
        self.bad = bad

    def map_batch(self, keys, values):
        self.context.count("batched", len(keys))
        for key, value in zip(keys, values, strict=True):
            if number_in(value) == self.bad:
                raise ValueError(f"bad {self.bad}")
            yield key, [number_in(value), len(repr(value))]


def total(_, values):
    return sum(map(number_in, values))


def spread(key, values):
    yield from ((key, number_in(value)) for value in values)


KINDS = ["reuses", "changes", "shares", "asks", "boxes", "rekeys", "filters", "batches"]
SHUFFLES = [
    {},
    {},
    {"reducer": total},
    {"reducer": total, "combiner": total},
    {"reducer": spread, "partitions": 3},
    {"reducer": Count(), "partitions": 2, "partitioner": Sorted()},
]
STEPS = st.lists(
    st.tuples(st.sampled_from(KINDS), st.sampled_from(SHUFFLES), st.booleans()), min_size=2, max_size=5
)


def pipeline(steps, bad_step, bad_number, skips):
    """Chain the steps. Only one meets bad records, so that the job has one error at most."""
    source = Items(range(40))
    for number, (does, shuffle, joins) in enumerate(steps):
        bad = bad_number if number == bad_step else None
        mapper = Batches(bad) if does == "batches" else Rows(does, bad)
        inputs = {source: mapper} | ({Items([100, 101]): Rows("filters", None)} if joins else {})
        source = MapReduce(inputs, name=f"step {number}", skip_bad_records=skips, **shuffle)
    source.output_folder = "out"
    return source


def outcome(job, **options):
    shutil.rmtree("out", ignore_errors=True)
    try:
        result = mapreduce(job, quiet=True, **options)
    except JobFailed as error:
        # Which tasks had ended by then, and so have been kept or have met a good record, may differ.
        return str(error).partition("\nNothing was written")[0], error.record
    counted = {name: result.stats[name] for name in ("records_read", "pairs_mapped", "skipped_records")}
    return parts("out"), result.counters, Counter(result.notes), counted


@settings(max_examples=12)
@given(STEPS, st.integers(0, 6), st.integers(0, 12), st.sampled_from([0, 1000]))
def test_a_pipeline_gives_the_same_bytes_counters_and_errors_fused_and_unfused(
    steps, bad_step, bad_number, skips
):
    job = pipeline(steps, bad_step, bad_number, skips)
    assert explain(job, slots=1).count(", fused") >= len(steps) - 1
    assert outcome(job, cluster="inline") == outcome(job, cluster="inline", fuse=False)


@pytest.mark.parametrize("seed", range(3))
def test_it_does_so_in_processes_where_some_steps_are_shared_out_instead(seed):
    chosen = random.Random(seed)
    steps = [(chosen.choice(KINDS), chosen.choice(SHUFFLES), chosen.random() < 0.3) for _ in range(5)]
    job = pipeline(steps, seed, 5, 1000)
    assert outcome(job, slots=3) == outcome(job, cluster="inline", fuse=False)


def upper(key, line):
    yield key, line.upper()


def test_fused_maps_write_no_blocks_for_one_another():
    write("in", ("x" * 999 + "\n") * 5000)
    job = MapReduce(MapReduce(MapReduce("in", upper), upper), lambda _, line: [(len(line), 1)], Count())
    fused, apart = mapreduce(job, "inline"), mapreduce(job, "inline", fuse=False)
    assert list(fused) == list(apart) == [(999, 5000)]
    assert fused.stats["block_bytes"] < 100_000 < 10_000_000 < apart.stats["block_bytes"]


def test_a_map_is_fused_to_a_reducer_only_if_that_turns_out_to_have_a_task_for_each_slot():
    def stages_for(size):
        expanded = MapReduce(Items(range(40)), lambda number, _: [(number, "x" * size)], collect, name="a")
        job = submit(MapReduce(expanded, lambda number, _: [(number, 0)], name="b"), slots=2, quiet=True)
        assert sorted(job.wait()) == [(number, 0) for number in range(1, 41)]
        return [(stage.step, stage.kind, stage.tasks) for stage in job.status().stages][1:-2]

    assert stages_for(10) == [("a", "reduce", 1), ("b", "map", 4)]
    assert stages_for(1 << 20) == [("a + b", "reduce", 16)]


class Share(Mapper):
    def map(self, key, value):
        yield key, value / self.context.counters["filters"]


def test_a_step_that_reads_the_counters_gets_those_of_the_whole_step_before():
    job = MapReduce(MapReduce(Items([1, 2, 4, 5]), Rows("filters", None)), Share())
    assert [value for _, value in mapreduce(job, "inline")] == [0.25, 0.5, 1, 1.25]


def test_counters_that_are_read_unseen_fail_the_job_and_are_never_wrong(monkeypatch):
    monkeypatch.setattr(Context, "totals", property(lambda self: self.counters), raising=False)

    class Counts(Mapper):
        def map(self, key, value):
            self.context.count("filters")
            yield key, value

    class Unseen(Mapper):
        def map(self, key, _):
            yield key, self.context.totals["filters"]

    job = MapReduce(MapReduce(Items([1]), Counts()), Unseen(), skip_bad_records=5)
    with pytest.raises(JobFailed, match="fuse=False"):
        mapreduce(job, "inline")
    assert list(mapreduce(job, "inline", fuse=False)) == [(1, 1)]


def test_steps_that_change_one_variable_each_have_a_copy_of_it():
    program = """
        from mapreduce import Items, MapReduce, mapreduce

        seen, calls = set(), 0

        def once(_, item):
            if item not in seen:
                seen.add(item)
                yield item, item

        def numbered(_, item):
            global calls
            calls += 1
            yield calls, item

        for mapper in (once, numbered):
            first = MapReduce(Items("ab"), mapper, split_size="1MB")
            print(list(mapreduce(MapReduce(first, mapper), slots=1)))
    """
    assert python(write("program.py", program)).stdout.splitlines() == [
        "[('a', 'a'), ('b', 'b')]",
        "[(1, 'a'), (2, 'b')]",
    ]


def test_a_step_reads_the_whole_of_a_file_that_the_step_before_was_still_writing():
    def saved(number, text):
        with open(f"saved-{number}", "w") as file:
            file.write(text)
            yield number, file.name

    job = MapReduce(MapReduce(Items("ab"), saved), lambda number, name: [(number, Path(name).read_text())])
    assert list(mapreduce(job, "inline")) == [(1, "a"), (2, "b")]


def test_state_is_found_in_the_records_classes_in_a_metaclass_and_in_a_reader():
    program = """
        from mapreduce import Items, MapReduce, mapreduce
        from mapreduce.formats import Reader

        class Doc:
            seen = set()

            def is_new(self):
                return self.id not in Doc.seen and not Doc.seen.add(self.id)

        def made(key, _):
            doc = Doc()
            doc.id = key
            return [(key, doc)] * doc.is_new()

        class Singleton(type):
            made = {}

            def __call__(cls):
                return cls.made.setdefault(cls, set())

        class Seen(metaclass=Singleton): ...

        def distinct(key, value):
            if key not in Seen():
                Seen().add(key)
                yield key, value

        READ = []

        class Noting(Reader):
            def read(self, stream, path):
                READ.append(path)
                yield 1, 1

        for job in (
            MapReduce(MapReduce(Items("ab"), made), lambda key, doc: [(key, 0)] * doc.is_new()),
            MapReduce(MapReduce(Items([0, 0]), distinct), distinct),
            MapReduce(MapReduce("program.py", reader=Noting()), lambda key, _: [(key, len(READ))]),
        ):
            print(list(mapreduce(job, slots=1)))
    """
    printed = python(write("program.py", program)).stdout.splitlines()
    assert printed == ["[(1, 0), (2, 0)]", "[(1, 0), (2, 0)]", "[(1, 0)]"]


def test_a_parse_that_stops_early_does_not_stop_the_step_before():
    class First(Mapper):
        def parse(self, lines):
            yield 1, next(lines)

    first = MapReduce(Items([1] * 99), Rows("filters", None), split_size="1MB")
    assert mapreduce(MapReduce(first, First()), "inline").counters == {"filters": 99}


@pytest.mark.parametrize("nan", [float("nan"), decimal.Decimal("nan")], ids=["float", "decimal"])
def test_nans_are_as_distinct_as_after_a_block(nan):
    first = MapReduce(Items([0]), lambda *_: [(1, {"a": nan, "b": nan}), (2, {"a": (nan,), "b": (nan,)})])
    job = MapReduce(first, lambda key, row: [(key, len(set(row.values())))])
    assert list(mapreduce(job, "inline")) == list(mapreduce(job, "inline", fuse=False))


def test_a_value_that_is_passed_on_without_a_copy_is_never_seen_to_change():
    def twice(key, row):
        yield key, row
        yield key, row
        yield key, {"n": row["n"]}

    def bumped(key, row):
        row["n"] += 1
        yield key, row["n"]

    first = MapReduce(Items(range(3000)), lambda key, _: [(key, {"n": 0})], split_size="1MB")
    job = MapReduce(MapReduce(first, twice), bumped)
    assert "map with twice" in next(line for line in explain(job, slots=1).splitlines() if "no copy" in line)
    assert [number for _, number in mapreduce(job, "inline")] == [1] * 9000


class Loaded(Mapper):
    def setup_process(self):
        self.model = 1


STOP_WORDS = {"a"}
ONE_OBJECT = Mapper()


def unless_stopped(key, word):
    return [] if word in STOP_WORDS else [(key, word)]


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ({"mapper": unless_stopped}, {"mapper": unless_stopped}, None),
        ({"needs": {"cpu": 1}}, {"mapper": Loaded(), "speculate": False, "memory": "1MB"}, None),
        ({"output_folder": "out"}, {}, "has an output"),
        ({"cache": True}, {}, "is cached"),
        ({}, {"needs": {"cpu": 2}}, "other needs"),
        ({"mapper": lambda *_: os.getpid()}, {"mapper": lambda _, text: [(json.loads(text), 1)]}, None),
        ({"mapper": lambda _, path: path.touch()}, {"mapper": lambda _, n: os.stat(n)}, "touch and .* os"),
        ({"mapper": lambda *_: decimal.getcontext()}, {}, "how a library computes"),
        ({"concurrency": 1}, {}, "concurrency="),
        ({}, {"task_timeout": 9}, "task_timeout="),
        ({"mapper": Loaded()}, {}, "setup_process"),
        ({"reducer": add, "partitioner": str}, {}, "names its parts"),
        ({}, {"mapper": Share()}, "context.counters"),
        ({}, {"reducer": add, "combiner": lambda *_: random.random()}, "random numbers"),
        ({"mapper": ONE_OBJECT}, {"mapper": ONE_OBJECT}, "the same object"),
        ({"mapper": unless_stopped}, {"mapper": lambda _, word: STOP_WORDS.add(word)}, "share a set"),
    ],
)
def test_explain_says_why_a_step_is_not_fused(first, second, reason):
    text = explain(MapReduce(MapReduce(Items("ab"), **first), **second), slots=1)
    assert (", fused" in text) == (reason is None)
    assert reason is None or re.search(f"not fused: .*{reason}", text)


def test_a_step_that_is_read_twice_or_as_a_side_input_is_not_fused():
    first = MapReduce(Items("ab"))
    assert "several readers" in explain([MapReduce(first), MapReduce(first)], slots=1)
    assert "side input" in explain(MapReduce(Items("c"), side={"first": first}), slots=1)


def test_a_fused_step_can_have_as_its_side_input_what_the_step_before_maps():
    class Looked(Mapper):
        def map(self, key, value):
            yield value, self.context.side("first")[3 - key]

    first = MapReduce(Items("ab"))
    job = MapReduce(MapReduce(first, upper), Looked(), side={"first": first})
    assert list(mapreduce(job, slots=2)) == [("A", "b"), ("B", "a")]


def test_seeded_random_numbers_do_not_depend_on_what_else_is_fused():
    def drawn(**options):
        random.seed(5)
        fused = MapReduce(MapReduce(MapReduce(Items("abc"), upper), upper, collect), Mapper())
        return list(mapreduce(MapReduce(fused, Mapper(), lambda *_: random.random()), **options))

    assert drawn(slots=1) == drawn(slots=3) == drawn(slots=1, fuse=False)


def test_nor_do_those_of_a_side_input():
    class Looked(Mapper):
        def map(self, key, _):
            yield key, self.context.side("drawn")[1]

    def drawn(**options):
        random.seed(5)
        side = {"drawn": MapReduce(Items("a"), lambda key, _: [(key, random.random())])}
        return list(
            mapreduce(MapReduce(MapReduce(Items("a"), upper), Looked(), side=side), slots=1, **options)
        )

    assert drawn() == drawn(fuse=False)
