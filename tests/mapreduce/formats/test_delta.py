"""`read_delta` and `write_delta`, against the `deltalake` package."""

import json
import struct
import uuid
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

import mapreduce as mr
from mapreduce import JobFailed, MapReduce, TableMapper
from tests.support.programs import until, write

deltalake = pytest.importorskip("deltalake")
pa = pytest.importorskip("pyarrow")
pytestmark = [pytest.mark.peers, pytest.mark.usefixtures("work")]
INLINE = {"cluster": "inline", "quiet": True}
ROWS = [{"id": n, "day": date(2026, 1, 1 + n % 3), "shop": [None, "a b/%:é", "B"][n % 3]} for n in range(12)]


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def ours(path="t", *arguments, **options):
    return by_id(
        row for _, row in mr.mapreduce(MapReduce(mr.read_delta(path, *arguments, **options)), **INLINE)
    )


def theirs(path="t"):
    return by_id(deltalake.DeltaTable(path).to_pyarrow_dataset().to_table().to_pylist())


def their_write(rows, **options):
    deltalake.write_deltalake("t", pa.Table.from_pylist(rows), **options)


def our_write(rows, mode="create", path="t", **options):
    return mr.from_items(rows).write_delta(path, mode, **INLINE | options)


def commit(*actions):
    version = deltalake.DeltaTable("t").version() + 1
    write(f"t/_delta_log/{version:020}.json", "\n".join(map(json.dumps, actions)))


def test_a_version_has_its_own_rows_and_columns(engine):
    their_write(ROWS, partition_by=["day", "shop"])
    deltalake.DeltaTable("t").delete("id < 3")
    their_write([ROWS[0] | {"price": Decimal("1.50")}], mode="append", schema_mode="merge")
    assert ours("t", 0) == ROWS
    assert by_id(row for _, row in mr.mapreduce(MapReduce(mr.read_delta("t")), engine)) == theirs()
    assert ours(columns=["price", "id"])[:2] == [
        {"price": Decimal("1.50"), "id": 0},
        {"price": None, "id": 3},
    ]
    assert mr.read_delta("t").count(**INLINE) == 10
    with pytest.raises(JobFailed, match=r"no version 9. The latest is 2"):
        ours("t", 9)


def test_a_filter_skips_partitions_and_tables_can_be_mapped():
    their_write(ROWS, partition_by=["day"])
    path = min(Path("t").glob("day=2026-01-02/*"))
    path.write_bytes(bytes(path.stat().st_size))
    ds = mr.read_delta("t").filter(lambda row: row["day"] != date(2026, 1, 2))
    assert ds.count(**INLINE) == 8
    their_write(ROWS, mode="overwrite")
    assert by_id(mr.read_delta("t").map_tables(lambda table: table.select(["id", "day"]))) == [
        {"id": row["id"], "day": row["day"]} for row in ROWS
    ]
    step = MapReduce("t", TableMapper(), reader=mr.formats.Delta())
    assert by_id(row for _, row in mr.mapreduce(step, **INLINE)) == ROWS


def test_deleted_rows_are_left_out_in_any_split():
    their_write(
        [{"id": n} for n in range(100)],
        configuration={"delta.enableDeletionVectors": "true"},
        writer_properties=deltalake.WriterProperties(max_row_group_size=30),
    )
    deleted = [0, 29, 30, 31, 64, 98]
    bitmap = struct.pack("<IQIIIHHI6H", 1681511377, 1, 0, 12346, 1, 0, len(deleted) - 1, 16, *deleted)
    name = Path(f"t/deletion_vector_{uuid.uuid4()}.bin").absolute()
    name.write_bytes(b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap)))
    vector = {"storageType": "p", "pathOrInlineDv": name.as_uri(), "offset": 1, "sizeInBytes": len(bitmap)}
    lines = map(json.loads, min(Path("t/_delta_log").glob("*.json")).read_text().splitlines())
    (added,) = (line["add"] for line in lines if "add" in line)
    commit(
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": added | {"deletionVector": vector | {"cardinality": len(deleted)}}},
    )
    assert [row["id"] for row in ours(split_size=200)] == [n for n in range(100) if n not in deleted]
    assert mr.read_delta("t").count(**INLINE) == 94
    with pytest.raises(JobFailed, match="row 33\n"):
        mr.read_delta("t").map(lambda row: 1 // (row["id"] - 32)).count(**INLINE)
    our_write([{"id": 5}], "overwrite")
    assert ours() == [{"id": 5}]


def test_mapped_columns_have_the_tables_names_at_any_depth():
    rows = [{"id": 1, "a b": [{"c": 2}], "s": {"d": "x"}, "p": 3}]
    their_write(rows, partition_by="p", configuration={"delta.columnMapping.mode": "name"})
    assert ours() == rows
    with pytest.raises(JobFailed, match="it has column mapping"):
        our_write(rows, "append")


def test_what_would_be_misread_is_refused():
    with pytest.raises(JobFailed, match="no such table"):
        ours()
    their_write(ROWS)
    with pytest.raises(JobFailed, match=r"Read it with read_delta\(\)"):
        mr.read_parquet("t").count(**INLINE)
    min(Path("t").glob("*.parquet")).unlink()
    with pytest.raises(JobFailed, match="has gone, as after a VACUUM"):
        ours()


def test_each_mode_gives_the_table_that_other_programs_read(engine):
    rows = [
        row | {"at": datetime(2026, 1, 1, tzinfo=UTC), "naive": datetime(2026, 1, 1), "x": [{"a": 1.5}]}
        for row in ROWS
    ]
    our_write(rows, partition_by=["day", "shop"], cluster=engine)
    assert theirs() == ours() == rows
    with pytest.raises(JobFailed, match=r'it exists. Give mode="append"'):
        our_write(rows)
    our_write([{"id": 20, "day": date(2026, 1, 1), "shop": "B"}], "append", cluster=engine)
    assert [row["id"] for row in theirs()] == [*range(12), 20]
    our_write([rows[0] | {"id": 30}, rows[2] | {"id": 31}], "partitions", cluster=engine)
    assert [row["id"] for row in theirs()] == [1, 4, 7, 10, 20, 30, 31]
    mr.read_delta("t").filter(lambda row: row["id"] > 20).write_delta("t", "overwrite", cluster=engine)
    assert [row["id"] for row in theirs()] == [30, 31]
    our_write([], "overwrite")
    assert (ours(), deltalake.DeltaTable("t").version()) == ([], 4)


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ({"id": 1, "p": 1, "new": 2}, "'new', which is not among"),
        ({"id": 1.5, "p": 1}, "in the column 'id'"),
        ({"id": None, "p": 1}, "'id' may not be None"),
        ({"id": 1, "p": "1"}, "'p' holds int8, and the job's rows have str"),
        ({"id": 1, "p": 300}, "'p' cannot hold 300"),
    ],
)
def test_rows_that_do_not_fit_the_table_change_nothing(row, problem):
    schema = pa.schema([pa.field("id", "int32", nullable=False), ("p", "int8")])
    deltalake.DeltaTable.create("t", schema, partition_by="p")
    with pytest.raises(JobFailed, match=f"(?s){problem}.*Nothing was written to t"):
        our_write([row], "append")
    assert deltalake.DeltaTable("t").version() == 0


def test_what_a_table_could_not_keep_is_refused():
    for rows, options, problem in [
        ([{"id": 2**63}], {}, "Delta has no uint64"),
        ([{"id": 1, "x": None}], {}, "only None"),
        ([{"id": 1, "p": ""}], {"partition_by": "p"}, "an empty string"),
        ([], {}, "no rows"),
    ]:
        with pytest.raises(JobFailed, match=problem):
            our_write(rows, **options)
    write("other/notes.txt", "")
    with pytest.raises(JobFailed, match="holds other files"):
        our_write(ROWS, path="other")
    their_write(ROWS)
    deltalake.DeltaTable("t").alter.add_constraint({"positive": "id >= 0"})
    with pytest.raises(JobFailed, match=r"delta.constraints.positive"):
        our_write(ROWS, "append")


@pytest.mark.parametrize(
    ("mode", "ids"), [("append", [0, 50, 99]), ("partitions", None), ("overwrite", None)]
)
def test_a_job_never_replaces_rows_that_it_has_not_seen(mode, ids):
    def waiting(number):
        Path("began").touch()
        until(Path("changed").exists)
        return {"id": number, "p": 1}

    their_write([{"id": 0, "p": 1}], partition_by="p")
    job = mr.submit(mr.from_items([99]).map(waiting).write_delta("t", mode, run=False), cluster="local")
    until(Path("began").exists)
    their_write([{"id": 50, "p": 1}], mode="append")
    Path("changed").touch()
    if ids:
        job.wait()
    else:
        with pytest.raises(JobFailed, match=r"another job has changed the rows(.|\n)*Nothing was written"):
            job.wait()
    assert [row["id"] for row in theirs()] == (ids or [0, 50])


@pytest.mark.parametrize("mode", ["create", "append"])
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_commit_that_is_cut_short_adds_its_rows_once(monkeypatch, mode, moment):
    from framework.errors import TaskKilled
    from mapreduce.formats.delta import transactions

    def dying(*arguments, transact=transactions.transact):
        monkeypatch.setattr(transactions, "transact", transact)
        if moment == "after":
            transact(*arguments)
        raise TaskKilled("its process was killed")

    if mode == "append":
        their_write([{"id": 0}])
    monkeypatch.setattr(transactions, "transact", dying)
    our_write([{"id": 1}], mode)
    assert [row["id"] for row in theirs()] == ([0, 1] if mode == "append" else [1])


def test_a_table_in_a_bucket(s3, monkeypatch):
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    our_write(ROWS, path="s3://bucket/t", partition_by="shop", cluster="local")
    our_write(ROWS[:1], "partitions", "s3://bucket/t")
    assert (
        ours("s3://bucket/t")
        == theirs("s3://bucket/t")
        == [row for row in ROWS if row["shop"] or not row["id"]]
    )


def test_a_replaced_partition_is_gone_and_shows_in_the_change_feed():
    their_write([{"id": 0, "p": 1.5}], partition_by="p", configuration={"delta.enableChangeDataFeed": "true"})
    for number in 1, 2:
        our_write([{"id": number, "p": 1.5}, {"id": 10 * number, "p": float("nan")}], "partitions")
    assert [row["id"] for row in theirs()] == [2, 20]
    changes = pa.table(deltalake.DeltaTable("t").load_cdf(starting_version=2).read_all()).to_pylist()
    assert sorted(row["id"] for row in changes if row["_change_type"] == "delete") == [1, 10]


@pytest.mark.parametrize("mode", ["partitions", "overwrite"])
def test_a_file_that_could_not_be_removed_is_not_replaced(mode):
    their_write([{"id": 1, "p": "é"}], partition_by="p")
    Path("t/p=%C3%A9").rename("t/p=é")
    (log,) = Path("t/_delta_log").glob("*.json")
    log.write_text(log.read_text().replace("p=%25C3%25A9/", "p=é/"))
    with pytest.raises(JobFailed, match=r"(?s)cannot remove.*Nothing was written"):
        our_write([{"id": 9, "p": "é"}], mode)
    assert [row["id"] for row in mr.read_delta("t")] == [1]


@pytest.mark.parametrize("rows", [[], [{"id": 1, "p": None}]])
def test_a_new_partition_column_has_the_type_that_is_given(rows):
    our_write(rows, partition_by="p", types={"id": "int64", "p": "int32"})
    our_write([{"id": 2, "p": 7}], "append")
    assert theirs() == [*rows, {"id": 2, "p": 7}]
    assert pa.schema(deltalake.DeltaTable("t").schema().to_arrow()).field("p").type == pa.int32()
