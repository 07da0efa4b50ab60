"""Any kind of mapper can follow a step, Items or a Result."""

import pytest

from mapreduce import BatchMapper, Items, Mapper, MapReduce, TableMapper, mapreduce
from mapreduce.formats import Pairs, Parquet
from mapreduce.graph import Components, GraphJob
from mapreduce.reducers import Sum
from tests.support.jobs import as_pair, collect, failure, run

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
compute = pytest.importorskip("pyarrow.compute")
pytestmark = pytest.mark.usefixtures("work")
PAIRS = [("tea", 2), ("jam", 3), ("tea", 4)]


class Rows(Mapper):
    def map(self, key, value):
        yield key, 2 * value


class Batches(BatchMapper):
    def map_batch(self, keys, values):
        return [(key, 2 * value) for key, value in zip(keys, values, strict=True)]


class Tables(TableMapper):
    def __init__(self, function=None, key=None, columns=None):
        self.function, self.key, self.columns = function, key, columns

    def map_table(self, table):
        return self.function(table) if self.function else table


def doubled(table):
    return table.set_column(1, "value", compute.multiply(table["value"], 2))


def schema_of(source, **options):
    describe = Tables(lambda table: pa.table({"schema": [str(table.schema)]}))
    (schema,) = {text for _, text in run(source, describe, **options)}
    return schema.splitlines()


@pytest.mark.parametrize(
    "mapper", [Rows(), Batches(), Tables(doubled, "key")], ids=["rows", "batches", "tables"]
)
@pytest.mark.parametrize("source", ["map", "reduce", "result", "shared"])
def test_any_mapper_follows_a_step_or_a_result(mapper, source):
    earlier = MapReduce(Items(PAIRS), as_pair, Sum() if source == "reduce" else None)
    if source == "shared":
        earlier.output_folder = "also"
    step = mapreduce(earlier, "inline") if source == "result" else earlier
    assert dict(run(step, mapper, Sum())) == {"jam": 6, "tea": 12}


def test_the_tables_of_items_have_their_fields_or_one_column():
    assert schema_of(Items([{"a": 1}, {"b": "x"}])) == ["a: int64", "b: string"]
    assert schema_of(Items("ab")) == ["value: string"]


def test_a_table_has_the_key_unless_every_key_is_none():
    assert schema_of(MapReduce(Items([(None, {"a": 1})]), as_pair)) == ["a: int64"]
    assert schema_of(MapReduce(Items([(None, 1), ("k", 2)]), as_pair)) == ["key: string", "value: int64"]


def test_a_reader_names_the_columns_and_gives_their_types():
    layout = Parquet(key="word", value="n", types={"n": "int8"})
    assert schema_of(MapReduce(Items(PAIRS), as_pair), reader=layout) == ["word: string", "n: int8"]
    assert schema_of(Items([{"a": 1, "b": 2}]), reader=Parquet(columns=["a"])) == ["a: int64"]


def test_rows_with_no_fields_are_still_rows():
    counted = Tables(lambda table: pa.table({"rows": [len(table)]}))
    assert list(run(MapReduce(Items([(None, {})] * 3), as_pair), counted, Sum())) == [(None, 3)]


@pytest.mark.parametrize("slots", [1, 3])
def test_a_column_has_one_type_in_all_tables(slots):
    halves = Tables(lambda table: pa.table({"half": compute.divide(table["value"], 2)}))
    result = mapreduce(MapReduce(Items([7] * 50 + [None] * 50 + [0.5]), halves), slots=slots)
    assert [half for _, half in result] == [3.5] * 50 + [None] * 50 + [0.25]


def test_tables_keep_their_names_and_types_from_one_table_mapper_to_the_next():
    table = pa.table({"shop": pa.array([1], "int16"), "cents": pa.array([3], "int32"), "tags": [["a"]]})
    pq.write_table(table, "in.parquet")
    for key in (None, "shop"):
        first = MapReduce("in.parquet", Tables(key=key), reader=Parquet())
        run(first, Tables(), None, f"out-{key}", writer=Parquet(key=None))
        assert pq.read_table(f"out-{key}") == table


def test_pairs_that_make_no_table_are_refused_with_the_cause():
    assert "'value'" in failure(Items([1, "a"]), Tables())
    assert "no column 'cents', only ['value']" in failure(Items([1]), Tables(columns=["cents"]))
    assert list(run(Items([]), Tables())) == []


def test_the_row_of_an_earlier_step_that_fails_is_named_and_can_be_skipped():
    inverse = Tables(lambda table: pa.table({"inverse": compute.divide(12, table["value"])}))
    assert "at the row {'value': 0}" in failure(Items([3, 0, 4]), inverse)
    assert list(run(Items([3, 0, 4]), inverse, skip_bad_records=1)) == [(None, 4), (None, 3)]


def test_a_result_can_be_joined_and_be_a_graph(engine):
    result = run(Items([(1, 2), (2, 3)]), as_pair)
    joined = run({result: Mapper(), Items([(1, "x")]): as_pair}, reducer=collect, cluster=engine)
    assert dict(joined) == {1: [2, "x"], 2: [3]}
    assert dict(mapreduce(GraphJob(result, Components()), engine)) == {1: 1, 2: 1, 3: 1}


def test_a_result_in_files_needs_a_reader():
    result = run(Items(PAIRS), as_pair, Sum(), "out")
    assert "give a reader=" in failure(result, Mapper())
    assert list(run(result, reader=Pairs())) == list(run("out", reader=Pairs())) != []
