"""Fused mappers run as one program, and that does not show."""

import gc
import json
from dataclasses import dataclass

import pytest

from mapreduce import JobFailed, Mapper, MapReduce, mapreduce
from mapreduce.core.native import Folder, Groups
from mapreduce.formats import Csv, JsonLines
from mapreduce.planning.rules import small_outputs
from mapreduce.reducers import Sum
from mapreduce.tasks.feeds import files
from mapreduce.tasks.operators.chains import Chain
from tests.support.both_ways import both_ways

pytestmark = pytest.mark.compiled

ROWS = 2500
ODD = 2300  # the row at which a test's function does something unusual


@pytest.fixture(autouse=True)
def chained(work, monkeypatch):
    """Write the input, have it read in many batches, and give the numbers of records that chains finish."""
    rows = ({"id": n, "tags": ["a", f"t{n % 7}"], "price": n / 7} for n in range(ROWS))
    (work / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    monkeypatch.setattr(files, "LARGE_CHUNK_BYTES", 4000)
    monkeypatch.setattr(small_outputs, "ONE_PART_BYTES", 0)  # Map tasks then write the output themselves.
    finished, note = [], Chain.note_compiled
    monkeypatch.setattr(Chain, "note_compiled", lambda self, n: (finished.append(n), note(self, n)))
    return finished


def by_tag(path, row):
    for tag in row["tags"]:
        yield tag, row


class Marks(Mapper):
    def map(self, tag, row):
        self.context.count(tag)
        row["tags"].append(tag)
        if row["id"] % 5:
            yield f"{tag}-{row['id']}", row


def pipeline(last, reducer=None, **options):
    first = MapReduce("rows.jsonl", by_tag, reader=JsonLines())
    return MapReduce(MapReduce(first, Marks()), last, reducer, **options)


def trims(name, row):
    yield name, {"tags": len(row["tags"]), "price": row["price"]}


def sometimes_falls_back(name, row):
    yield name, {"tags": row["tags"], "size": 2 ** (70 if row["id"] % 997 == 1 else 3)}


def prices(name, row):
    yield name[:2], row["price"]


def add(key, values):
    return sum(values)


@pytest.mark.parametrize(
    "make_step",
    [
        lambda: pipeline(trims),
        lambda: pipeline(trims, output_folder="out", writer=Csv()),
        lambda: pipeline(sometimes_falls_back, output_folder="out", writer=JsonLines()),
        lambda: pipeline(prices, add, combiner=add),
        lambda: pipeline(prices, Sum()),
    ],
)
def test_a_chain_gives_the_same_pairs_and_counts(make_step, chained):
    ways = both_ways(make_step).ways
    assert sum(chained) > ROWS // 2
    assert ways["compiled"] + ways.get("fell back", 0) >= ROWS + 2 * ROWS + 2 * ROWS * 4 // 5


def raises(name, row):
    yield name, 1 // (row["id"] - ODD - 1)


def gives_a_bad_key(name, row):
    yield [name] if row["id"] == ODD + 1 and name[0] == "t" else name, 1


def gives_a_bad_value(name, row):
    yield "all", "text" if row["id"] == ODD + 1 and name[0] == "t" else 1


def gives_another_column(name, row):
    yield "all", {"m": 1} if row["id"] == ODD + 1 and name[0] == "t" else {"n": 1}


@pytest.mark.parametrize(
    "make_step",
    [
        lambda: pipeline(raises),
        lambda: pipeline(gives_a_bad_key, add),
        lambda: pipeline(gives_a_bad_value, Sum()),
        lambda: pipeline(gives_another_column, output_folder="out", writer=Csv()),
    ],
)
def test_an_error_in_a_chain_names_its_own_step_and_record(make_step, chained):
    errors = []
    for allowed in (False, True):
        with pytest.raises(JobFailed) as raised:
            mapreduce(make_step(), cluster="inline", quiet=True, resume=False, compile=allowed)
        errors.append((str(raised.value), raised.value.key, raised.value.record))
    assert errors[0] == errors[1]
    assert f"-{ODD + 1}'" in errors[0][0]
    assert sum(chained)


def passes_on(name, row):
    yield name, row


def gives_bytes(name, row):
    yield name, name.encode()


def test_a_chain_that_leaves_many_records_over_is_dropped(chained):
    both_ways(lambda: MapReduce(pipeline(gives_bytes), passes_on))
    assert len(chained) < ROWS // 2


@dataclass(eq=False)
class Node:
    number: int


def with_itself(name, row):
    node, numbers = Node(1), (float("nan"),)
    twice = {ODD + 1: node, ODD + 2: numbers}.get(row["id"], (1.0,))
    yield twice, twice


def compares(one, other):
    yield one == other, 1


def test_a_key_and_its_value_are_never_one_object(chained):
    both_ways(lambda: MapReduce(pipeline(with_itself), compares, Sum()))
    assert sum(chained) > ROWS // 2


def test_a_partitioners_error_names_the_last_step(chained):
    def partitioner(name):
        return 1 // (name != f"a-{ODD + 1}")

    ran = both_ways(lambda: pipeline(passes_on, len_of, partitioner=partitioner, partitions=3))
    assert "ZeroDivisionError" in ran.seen[0] and sum(chained)


def len_of(key, values):
    return len(values)


def test_no_cycle_holds_a_reducers_groups_once_a_fused_mapper_has_had_them():
    gc.collect()
    gc.disable()
    try:
        mapreduce(MapReduce(pipeline(passes_on, len_of), passes_on), cluster="inline", quiet=True)
        assert not [each for each in gc.get_objects() if isinstance(each, Groups)]
    finally:
        gc.enable()


def test_no_cycle_holds_a_collector_once_its_task_is_over(chained):
    gc.collect()
    gc.disable()
    try:
        mapreduce(pipeline(prices, Sum()), cluster="inline", quiet=True, resume=False)
        assert not [each for each in gc.get_objects() if isinstance(each, Folder)]
    finally:
        gc.enable()
    assert sum(chained)
