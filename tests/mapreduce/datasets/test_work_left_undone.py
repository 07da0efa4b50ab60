"""Each rule that saves work is seen to act, and to leave the answer as it was."""

import json
from pathlib import Path

import pytest

import mapreduce as mr
from mapreduce.reducers import Sum

ROWS = [{"id": i, "day": i % 3, "cents": i * 37 % 50, "note": f"note {i}"} for i in range(90)]
NOTES = [{"day": 0, "name": "Monday", "note": "first"}, {"day": 1, "name": "Tuesday", "note": "second"}]


def counted(record):
    mr.context().count("calls")
    return record


@pytest.fixture
def damaged_notes():
    """A dataset of `ROWS` in Parquet, whose column `note` cannot be read."""
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pyarrow.Table.from_pylist(ROWS), "rows.parquet", use_dictionary=False)
    column = parquet.read_metadata("rows.parquet").row_group(0).column(3)
    with open("rows.parquet", "r+b") as file:
        file.seek(column.data_page_offset)
        file.write(b"\xff" * column.total_compressed_size)
    return mr.read_parquet("rows.parquet")


@pytest.mark.compiled
def test_only_the_fields_that_are_used_are_read(damaged_notes, run_together):
    ds = damaged_notes
    dear = [row for row in ROWS if row["cents"] > 40]
    found = run_together(
        {
            "select": ds.filter(lambda row: row["cents"] > 40).select("id"),
            "map": ds.map(lambda row: {"sum": row["id"] + row.get("cents")}),
            "union": ds.limit(2).union(ds).select("id"),
            "aggregate": ds.group_by("day").aggregate(cents=Sum("cents")).sort("day"),
            "sort": ds.sort("cents").select("id"),
            "shuffle": ds.shuffle().sort("id").map(lambda row: {"day": row.get("day"), "x": row.get("x")}),
            "left side": ds.join(mr.from_items(NOTES), "day").select("id", "name"),
            "right side": mr.from_items(NOTES).join(ds, "day").select("id"),
        }
    )
    assert found.records == {
        "select": [{"id": row["id"]} for row in dear],
        "map": [{"sum": row["id"] + row["cents"]} for row in ROWS],
        "union": [{"id": row["id"]} for row in ROWS[:2] + ROWS],
        "aggregate": [{"day": day, "cents": sum(row["cents"] for row in ROWS[day::3])} for day in range(3)],
        "sort": [{"id": row["id"]} for row in sorted(ROWS, key=lambda row: row["cents"])],
        "shuffle": [{"day": row["day"], "x": None} for row in ROWS],
        "left side": [{"id": row["id"], "name": NOTES[row["day"]]["name"]} for row in ROWS if row["day"] < 2],
        "right side": [{"id": row["id"]} for row in ROWS[::3] + ROWS[1::3]],
    }
    with pytest.raises(mr.JobFailed, match=r"rows\.parquet"):
        list(ds.select("note"))


def test_a_function_that_may_use_any_field_gets_them_all(run_together):
    mr.from_items(ROWS).write_parquet("rows")
    ds = mr.read_parquet("rows")
    kept, dropped = ds.branch(lambda row: row["day"])
    found = run_together(
        {
            "len": ds.filter(lambda row: len(row) == 4).select("id"),
            "computed name": ds.map(lambda row: {"value": row[["id", "note"][row["day"] % 2]]}),
            "one branch": kept.select("id"),
            "the other": dropped,
        }
    )
    assert found.records == {
        "len": [{"id": row["id"]} for row in ROWS],
        "computed name": [{"value": row["note" if row["day"] == 1 else "id"]} for row in ROWS],
        "one branch": [{"id": row["id"]} for row in ROWS if row["day"]],
        "the other": ROWS[::3],
    }


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl"])
def test_a_filter_on_a_partition_column_skips_the_other_folders(kind):
    if kind == "parquet":
        pytest.importorskip("pyarrow")
    getattr(mr.from_items(ROWS), f"write_{kind}")("table", partition_by="day")
    (part,) = Path("table/day=2").glob("part-*")
    part.write_bytes(b"\xff" * part.stat().st_size)
    ds = getattr(mr, f"read_{kind}")("table")

    early = ds.filter(lambda row: row["day"] < 2)
    assert "skip 1 file," in early.explain()
    assert [row["note"] for row in early] == [row["note"] for row in ROWS[::3] + ROWS[1::3]]
    with pytest.raises(mr.JobFailed, match="day=2"):
        list(ds.filter(lambda row: row["day"] > 0))


def test_no_folder_is_skipped_that_a_filter_or_another_output_may_need(run_together):
    mr.from_items(ROWS).write_jsonl("table", partition_by="day")
    ds, rows = mr.read_jsonl("table"), sorted(ROWS, key=lambda row: row["day"])
    found = run_together(
        {
            "one day": ds.filter(lambda row: row["day"] == 1),
            "all": ds,
            "or": ds.filter(lambda row: row["day"] == 1 or row["cents"] < 9),
            "changed": ds.map(lambda row: row | {"day": 1}).filter(lambda row: row["day"] == 1),
            "side effect": ds.filter(lambda row: counted(row["day"]) == 1),
        }
    )
    assert found.records == {
        "one day": ROWS[1::3],
        "all": rows,
        "or": [row for row in rows if row["day"] == 1 or row["cents"] < 9],
        "changed": [row | {"day": 1} for row in rows],
        "side effect": ROWS[1::3],
    }
    assert found.counters == {"calls": len(ROWS)}


@pytest.mark.parametrize("reverse", [False, True])
def test_a_limit_after_a_sort_shuffles_only_a_few_records_and_keeps_ties_in_order(run_together, reverse):
    rows = [{"id": i, "cents": i * 37 % 50} for i in range(2000)]
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    ordered = mr.read_jsonl("rows.jsonl", split_size=20_000).sort("cents", reverse=reverse)
    expected = sorted(rows, key=lambda row: row["cents"], reverse=reverse)

    few = run_together({"top": ordered.limit(45)})
    assert few.records["top"] == expected[:45]
    both = run_together({"top": ordered.limit(45), "all": ordered})
    assert both.records == {"top": expected[:45], "all": expected}
    assert few.stats["pairs_shuffled"] <= 3 * 45
    assert both.stats["pairs_shuffled"] >= len(rows)


def test_take_reads_no_more_than_it_needs():
    Path("numbers").write_text("".join(f"{number}\n" for number in range(20_000)))
    Path("words").write_text("no number\n" * 10_000)  # These have tasks of their own, which fail if they run.
    numbers = mr.read_text(["numbers", "words"], split_size=50_000).map(int)
    assert numbers.take(3) == [0, 1, 2]
    assert numbers.filter(lambda number: number % 1000 == 999).take(2) == [999, 1999]
    assert list(numbers.limit(2)) == [0, 1]
    with pytest.raises(mr.JobFailed, match="no number"):
        numbers.count()


def test_take_gives_what_there_is_and_looks_at_all_that_a_group_or_a_join_needs():
    numbers = mr.from_items(range(300))
    assert numbers.take(0) == []
    assert numbers.filter(lambda number: number > 297).take(5) == [298, 299]
    assert numbers.filter(lambda number: number == 299).union(numbers).take(3) == [299, 0, 1]
    assert numbers.count_values(lambda number: "all").take(1) == [("all", 300)]
    assert numbers.join(numbers, left_on=abs, right_on=lambda n: 299 - n, how="semi").take(2) == [0, 1]


def test_a_task_stops_once_it_has_given_a_limit_enough(run_together):
    Path("numbers").write_text("".join(f"{number}\n" for number in range(200_000)))
    odd = mr.read_text("numbers", split_size="1GB").map(counted).filter(lambda line: int(line) % 2)
    found = run_together({"odd": odd.limit(2)})
    assert found.records["odd"] == [{"value": "1"}, {"value": "3"}]
    assert 4 <= found.counters["calls"] < 50_000
