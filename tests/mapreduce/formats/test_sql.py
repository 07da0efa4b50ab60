"""`read_sql` and `Sql`, on SQLite and on a real PostgreSQL."""

import sqlite3
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

import mapreduce as mr
from mapreduce import JobFailed, MapReduce
from mapreduce.reducers import Sum
from tests.support.postgresql import PASSWORD, Database
from tests.support.programs import until

pytest.importorskip("sqlalchemy")
from mapreduce.formats import Sql

INLINE = {"cluster": "inline", "quiet": True}


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.peers)])
def database(request, work):
    if request.param == "postgresql":
        return request.getfixturevalue("postgresql")
    return Database("sqlite:///shop.db", sqlite3.connect("shop.db", isolation_level=None))


def fill(database, table, kind, values):
    database.run(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, x {kind})")
    database.run(f"INSERT INTO {table} VALUES " + ", ".join(f"({n}, {x})" for n, x in enumerate(values)))


def listed(ds, **options):
    return [row for _, row in mr.mapreduce(MapReduce(ds), **INLINE | options)]


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("INTEGER", [*range(-20, 20), "NULL", 3, 3, "NULL"]),
        ("BIGINT", [-(2**63) + 1, 0, 1, 2, "NULL", 2**63 - 1]),
        ("REAL", [f"{n}.1" for n in range(30)] + ["NULL"]),
        ("TEXT", ["'a'", "'B'", "''", "NULL", "'é'", "'a '", "'it''s'", "'%s'", "':x'", "'B'"]),
        ("DATE", [f"'2026-01-{n:02}'" for n in range(1, 30)] + ["NULL"]),
        ("INTEGER", ["NULL"] * 3),
        ("INTEGER", [7]),
    ],
)
def test_ranges_miss_no_row_and_repeat_none(database, kind, values):
    fill(database, "t", kind, values)
    for split_size in "1GB", 300 if "sqlite" in database.url else 40:
        found = listed(mr.read_sql(database.url, "t", "x", split_size=split_size))
        assert sorted(row["id"] for row in found) == list(range(len(values)))


def test_a_table_is_divided_by_its_key_and_comes_in_that_order_on_every_engine(database, engine):
    fill(database, "t", "INTEGER", [n % 7 for n in range(500)])
    result = mr.mapreduce(MapReduce(mr.read_sql(database.url, "t").map(lambda row: row["id"])), engine)
    assert [number for _, number in result] == list(range(500))
    assert result.stats["tasks"] > 4
    step = MapReduce(Sql(database.url, "t"), lambda _, row: [(row["x"], 1)], Sum())
    assert dict(mr.mapreduce(step, engine))[6] == 71


def test_names_are_quoted_and_values_bound(database):
    database.run('CREATE TABLE "Order; ""x"" %" ("select" TEXT, "Day: %s" INTEGER)')
    database.run("""INSERT INTO "Order; ""x"" %" VALUES ('a', 1), (' :-) :b', 2), ('c', 3)""")
    assert listed(mr.read_sql(database.url, 'Order; "x" %', "Day: %s"))[0] == {"select": "a", "Day: %s": 1}
    query = """SELECT "select" FROM "Order; ""x"" %" WHERE "select" IN (' :-) :b', :word) -- why\n;"""
    for word, expected in ("c", [" :-) :b", "c"]), ("') OR 1=1 --", [" :-) :b"]):
        found = listed(mr.read_sql(database.url, query, "select", parameters={"word": word}))
        assert [row["select"] for row in found] == expected


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["orders"], r"no such table, only \['t'\]"),
        (["t", "y"], "no column 'y' to split by"),
        (["SELECT id, x AS id FROM t"], "two columns called 'id'"),
        (["DELETE FROM t RETURNING id"], "syntax error"),
    ],
)
def test_what_cannot_be_read_is_refused_before_any_work(database, arguments, problem):
    fill(database, "t", "INTEGER", [1])
    with pytest.raises(JobFailed, match=f"^Cannot read .*{problem}"):
        listed(mr.read_sql(database.url, *arguments))


def test_an_error_names_its_row(database):
    fill(database, "t", "INTEGER", [1, 0, 2])
    with pytest.raises(JobFailed, match=r"at t in .* where id is 1\n"):
        listed(mr.read_sql(database.url, "t").map(lambda row: row["id"] // row["x"]))


def test_all_tasks_and_steps_read_the_state_at_submission(database):
    fill(database, "t", "INTEGER", [1] * 40)

    def waiting(row):
        Path("began").touch()
        until(Path("changed").exists)
        return row["x"]

    both = mr.read_sql(database.url, "t").map(waiting).union(mr.read_sql(database.url, "t").map(waiting))
    job = mr.submit(MapReduce(both), cluster="local", quiet=True)
    until(Path("began").exists)
    database.run("UPDATE t SET x = 2, id = id + 100")
    Path("changed").touch()
    assert [x for _, x in job.wait()] == [1] * 80


def test_a_cached_step_sees_a_change(database):
    fill(database, "t", "INTEGER", [1])
    ds = mr.read_sql(database.url, "t").map(lambda row: row["x"], cache=True)
    assert listed(ds) == [1]
    database.run("UPDATE t SET x = 2")
    assert listed(ds) == [2]


def test_a_missing_file_is_not_made(work):
    with pytest.raises(JobFailed, match="no such file"):
        listed(mr.read_sql("absent.db", "t"))
    assert not Path("absent.db").exists()


@pytest.mark.peers
def test_values_have_their_python_types_and_any_can_divide(postgresql):
    postgresql.run(
        "CREATE SCHEMA shop; CREATE TABLE shop.t (u UUID, n NUMERIC, at TIMESTAMPTZ, j JSONB, b BYTEA)"
    )
    postgresql.run(
        "INSERT INTO shop.t SELECT md5(n::text)::uuid, n + 0.10, '2026-01-01Z', '{\"a\": [1]}', 'x' "
        "FROM generate_series(1, 50) n"
    )
    for column in "u", "n", "at", "b":
        found = listed(mr.read_sql(postgresql.url, "shop.t", column, split_size=500))
        assert sorted(row["n"] for row in found) == [Decimal(f"{n}.10") for n in range(1, 51)]
    assert type(found[0].pop("u")) is uuid.UUID
    assert found[0] | {"n": 0} == {"n": 0, "at": datetime(2026, 1, 1, tzinfo=UTC), "j": {"a": [1]}, "b": b"x"}
    assert listed(mr.read_sql(postgresql.url, "SELECT '2026-01-02'::date AS day")) == [
        {"day": date(2026, 1, 2)}
    ]


@pytest.mark.peers
def test_the_password_is_stored_and_shown_nowhere(postgresql, cluster, home, work, capfd):
    fill(postgresql, "t", "INTEGER", [1, 0])
    cluster.up()
    ds = mr.read_sql(postgresql.url, "t")
    ds.write_jsonl("out", cluster=cluster.token)
    shown = [repr(ds), ds.explain()]
    for failing in (
        ds.map(lambda row: 1 // row["x"]),
        mr.read_sql(postgresql.url.replace("tester", "nobody"), "t"),
    ):
        with pytest.raises(JobFailed) as caught:
            failing.count(cluster=cluster.token)
        shown.append(str(caught.value))
    with pytest.raises(ValueError, match="%40") as caught:
        mr.read_sql(f"postgresql://tester:x@{PASSWORD}@host/shop", "t")
    stored = [path for folder in (home, work) for path in folder.rglob("*") if path.is_file()]
    assert PASSWORD not in "".join([*shown, str(caught.value), *capfd.readouterr()])
    assert not [path for path in stored if PASSWORD.encode() in path.read_bytes()]


def test_a_query_whose_rows_vary_is_run_once(database):
    fill(database, "t", "INTEGER", range(400))
    database.run("CREATE VIEW drawn AS SELECT id, row_number() OVER (ORDER BY random()) AS n FROM t")
    database.run("CREATE VIEW outer_view AS SELECT * FROM drawn")
    for text in "outer_view", "SELECT * FROM drawn", "SELECT id, random() AS n FROM t":
        rows = listed(mr.read_sql(database.url, text, "n", split_size=500))
        assert sorted(row["id"] for row in rows) == list(range(400))


def test_a_colon_is_a_parameter_only_outside_strings_and_comments(database):
    fill(database, "t", "INTEGER", [5, 6])
    cast = "::int" if "postgresql" in database.url else ""
    query = f"SELECT x, 'at :id 12:30' AS n FROM t /* :no */ WHERE id = :id{cast}; -- it's :id"
    assert listed(mr.read_sql(database.url, query, parameters={"id": 1})) == [{"x": 6, "n": "at :id 12:30"}]


@pytest.mark.parametrize(
    "arguments", [("SELECT 1", "postgresql://u:hush@h/d"), ("host=h password=hush", "t"), ("u:hush@h/d", "t")]
)
def test_a_password_in_the_wrong_place_is_not_shown(arguments):
    with pytest.raises(ValueError, match="URL") as caught:
        mr.read_sql(*arguments)
    assert "hush" not in str(caught.value)
