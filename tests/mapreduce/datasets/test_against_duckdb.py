"""Joins and aggregates give what SQL gives, in the promised order, whether or not they spill."""

import json
import random
from pathlib import Path

import pytest

import mapreduce as mr
from mapreduce.reducers import Count, Distinct, Max, Mean, Min, Quantiles, Sum

HOT = 7
HOWS = ["inner", "left", "outer", "semi", "anti"]


def left_rows():
    """A third have the hot key, and some have none. Keys under 5 are only on this side."""
    chosen = random.Random(1)
    return [
        {
            "i": i,
            "k": chosen.choice([HOT] * 20 + [None] * 4 + list(range(36))),
            "tag": chosen.choice(["a", "é", None]),
            "x": chosen.choice([None, chosen.randrange(-50, 50), chosen.randrange(-400, 400)]),
        }
        for i in range(300)
    ]


def right_rows():
    """Most keys come several times. Those from 36 are only on this side."""
    chosen = random.Random(2)
    return [
        {
            "j": j,
            "k": chosen.choice([HOT] * 4 + [None] * 3 + list(range(5, 45))),
            "tag": chosen.choice(["a", "é", None]),
        }
        for j in range(120)
    ]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for name, rows in {"l": left_rows(), "r": right_rows()}.items():
        Path(folder, f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


@pytest.fixture(scope="module")
def sql(tables):
    """Gives the rows of a query on the tables `l` and `r`, as dicts."""
    with pytest.importorskip("duckdb").connect(config={"threads": 1}) as database:
        for name in "lr":
            database.execute(f"create table {name} as from '{tables / name}.jsonl'")

        def query(text):
            answer = database.execute(text)
            names = [column[0] for column in answer.description]
            return [dict(zip(names, row, strict=True)) for row in answer.fetchall()]

        yield query


@pytest.fixture
def left(tables):
    return mr.read_jsonl(tables / "l.jsonl", split_size=5000)


@pytest.fixture
def right(tables):
    return mr.read_jsonl(tables / "r.jsonl", split_size=2000)


def as_bytes(rows):
    """Return JSON Lines, which also show the order of the fields and tell 1 from 1.0."""
    return "".join(json.dumps(row, separators=(",", ":"), ensure_ascii=False) + "\n" for row in rows).encode()


def join_query(how):
    if how in ("semi", "anti"):
        return f"select l.* from l {how} join r using (k) order by i"
    kind = "full" if how == "outer" else how
    return f"select i, k, l.tag, x, j, r.tag tag_r from l {kind} join r using (k) order by i nulls last, j"


# The right side's table takes about 8 kB. A task takes all of it, asks for its matches, or has them on disk.
@pytest.mark.parametrize("memory", [None, 24_000, 1000], ids=["whole", "asked", "spilled"])
def test_every_join_has_the_bytes_of_duckdbs_whatever_the_size_of_the_right_side(
    left, right, sql, run_together, slots, memory
):
    joins = {how: left.join(right, "k", how, "_r", memory=memory) for how in HOWS}
    assert ("ask of join(k)" in joins["inner"].explain()) == bool(memory)
    found = run_together(joins, **slots)
    for how in HOWS:
        expected = sql(join_query(how))
        assert len(expected) > 40
        assert found.bytes[how].splitlines() == as_bytes(expected).splitlines(), how
    if memory != 24_000:  # There the matches fit, but what is sent between tasks may not.
        assert bool(found.stats["spills"]) == bool(memory)


@pytest.mark.parametrize("memory", [None, 1000], ids=["whole", "spilled"])
def test_keys_may_be_tuples_functions_or_fields_of_other_names(left, right, sql, run_together, memory):
    joins = {
        "select i, k, tag, x, j from l full join r using (k, tag) order by i nulls last, j": left.join(
            right, ("k", "tag"), "outer", memory=memory
        ),
        "select l.*, j, r.k k_r, r.tag tag_r from l full join r on x = j order by i nulls last, j": left.join(
            right, left_on="x", right_on="j", how="outer", suffix="_r", memory=memory
        ),
        "select l.* from l semi join r on i / 2 = r.k order by i": left.join(
            right, left_on=lambda row: row["i"] / 2, right_on="k", how="semi", memory=memory
        ),
        "select r.tag tag_r, x from l join r using (k) order by i, j": left.join(
            right, "k", suffix="_r", memory=memory
        ).select("tag_r", "x"),
    }
    for query, found in run_together(joins).bytes.items():
        assert found.splitlines() == as_bytes(sql(query)).splitlines(), query


def test_an_empty_side_matches_nothing_and_adds_no_fields(left, run_together):
    empty = mr.from_items([])
    joins = {how: left.join(empty, "k", how) for how in HOWS} | {"swapped": empty.join(left, "k", "outer")}
    rows = left_rows()
    expected = {"inner": [], "left": rows, "outer": rows, "semi": [], "anti": rows, "swapped": rows}
    assert run_together(joins).records == expected


STATISTICS = {
    "n": Count(),
    "xs": Count("x"),
    "total": Sum("x"),
    "least": Min("x"),
    "most": Max("tag"),
    "mean": Mean("x"),
    "different": Distinct("x"),
    "quartiles": Quantiles(0.25, 0.5, field="x"),
}
IN_SQL = (
    "count(*) n, count(x) xs, sum(x) total, min(x) as least, max(tag) most, sum(x) / count(x) mean, "
    "count(distinct x) different, quantile_cont(x, [0.25, 0.5]) quartiles"
)


@pytest.mark.parametrize("memory", [None, 1], ids=["plain", "spilled"])
def test_aggregates_are_duckdbs(left, right, sql, run_together, slots, memory):
    def groups(ds, key):
        return ds.group_by(key, memory=memory)

    queries = {
        f"select k, {IN_SQL} from l group by all": groups(left, "k").aggregate(**STATISTICS),
        f"select tag, k, {IN_SQL} from l group by all": groups(left, ("tag", "k")).aggregate(**STATISTICS),
        "select i % 4 as key, sum(x) total from l group by all": groups(
            left, lambda row: row["i"] % 4
        ).aggregate(total=Sum("x")),
        "select r.tag tag_r, count(*) n, sum(x) total from l left join r using (k) group by all": groups(
            left.join(right, "k", "left", "_r"), "tag_r"
        ).aggregate(n=Count(), total=Sum("x")),
        "select k as value, count(*) count from l group by all": left.count_values("k", memory=memory),
        "select distinct on (k) * from l order by i": left.distinct("k", memory=memory),
        "select k, list(i order by i) ids from l group by all": groups(left, "k").map_groups(
            lambda key, rows: [{"k": key, "ids": [row["i"] for row in rows]}]
        ),
    }
    found = run_together(queries, **slots)
    for query in queries:
        assert sorted(found.bytes[query].splitlines()) == sorted(as_bytes(sql(query)).splitlines()), query
    assert bool(found.stats["spills"]) == bool(memory)


def test_an_aggregate_of_all_records_is_duckdbs_even_if_there_are_none(left, sql):
    assert [left.aggregate(**STATISTICS)] == sql(f"select {IN_SQL} from l")
    none = left.filter(lambda row: row["i"] < 0)
    assert [none.aggregate(**STATISTICS)] == sql(f"select {IN_SQL} from l where i < 0")
