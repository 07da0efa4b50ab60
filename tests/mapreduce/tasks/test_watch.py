"""A task is run again once anything that it has read, listed or run has changed."""

import glob
import linecache
import os
import socket
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date
from importlib import import_module
from pathlib import Path

import pytest

from mapreduce import JobFailed, Mapper, MapReduce, mapreduce
from tests.support.jobs import add, run
from tests.support.programs import write

pytestmark = pytest.mark.usefixtures("work")


def as_text(number):
    write("data/price.txt", f"{number}\n")


def as_parquet(number):
    os.makedirs("data", exist_ok=True)
    pyarrow = pytest.importorskip("pyarrow", reason="needs the parquet extra")
    import_module("pyarrow.parquet").write_table(pyarrow.table({"n": [number]}), "data/price.parquet")


def as_database(number):
    with closing(sqlite3.connect("price.db")) as database:
        database.execute(f"pragma user_version = {number}")


def as_a_file_each(number):
    write(f"data/{number}.txt", "")


def path_of(name):
    """No string of the job names it or its folder."""
    return "DATA".lower() + "/" + name


def with_sqlite(name):
    with closing(sqlite3.connect(name + ".db")) as database:
        return database.execute("pragma user_version").fetchone()[0]


def with_linecache(name):
    linecache.clearcache()
    return linecache.getline(path_of(f"{name}.txt"), 1)


def for_update(name):
    with open(path_of(f"{name}.txt"), "r+") as file:
        return file.read()


def in_a_thread(name):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(Path(path_of(f"{name}.txt")).read_text).result()


def after_many_others(name):
    for number in range(10_050):
        os.path.exists(f"missing-{number}")
    return Path(path_of(f"{name}.txt")).read_text()


def with_polars(name):
    import polars

    return polars.read_parquet(path_of(f"{name}.parquet")).item()


def with_duckdb(_):
    import duckdb

    return duckdb.sql("select n from 'data/*.parquet'").fetchall()[0][0]


def with_numpy(name):
    import numpy

    return numpy.genfromtxt(path_of(f"{name}.txt"))


READERS = {
    "linecache": (as_text, with_linecache),
    "r+": (as_text, for_update),
    "a thread": (as_text, in_a_thread),
    "the 10,051st": (as_text, after_many_others),
    "a command": (as_text, lambda name: subprocess.check_output(["cat", path_of(f"{name}.txt")])),
    "a shell": (as_text, lambda name: subprocess.check_output(f"cat <{path_of(name)}.txt", shell=True)),
    "a pattern": (as_a_file_each, lambda _: len(glob.glob(path_of("*")))),
    "its existence": (as_a_file_each, lambda _: 1 + os.path.exists(path_of("2.txt"))),
    "sqlite3": (as_database, with_sqlite),
    "numpy": (as_text, with_numpy),
    "polars": (as_parquet, with_polars),
    "duckdb": (as_parquet, with_duckdb),
}


@pytest.mark.parametrize("how", READERS)
def test_a_cached_task_is_reused_until_a_file_that_it_has_read_changes(how):
    def once():
        result = run("in", lambda _, name: [(int(read(name)), 1)], cache=True)
        return *dict(result), result.stats["map_tasks_reused"]

    if how in ("numpy", "polars", "duckdb"):
        pytest.importorskip(how, reason="needs the dev extra")
    store, read = READERS[how]
    write("in", "price\n"), store(1)
    assert [once(), once()] == [(1, 0), (1, 1)]
    store(2)
    assert once() == (2, 0)


class Priced(Mapper):
    def __init__(self, folder):
        self.folder = folder

    def setup_process(self):
        import duckdb

        self.price = duckdb.read_parquet(f"{self.folder}/price.parquet").fetchall()[0][0]

    def map(self, _, line):
        yield line, self.price


def test_a_model_that_compiled_code_loads_is_resumed_unless_it_has_changed():
    def resumed(mend):
        with pytest.raises(JobFailed, match="ZeroDivisionError"):
            mapreduce(MapReduce("in", Priced("data"), lambda *_: 1 / 0), "inline", resume=True)
        mend()
        result = mapreduce(MapReduce("in", Priced("data"), add), "inline", resume=True)
        return dict(result), result.stats["map_tasks_reused"] > 0

    pytest.importorskip("duckdb", reason="needs the dev extra")
    write("in", "a\n"), as_parquet(1)
    assert resumed(lambda: None) == ({"a": 1}, True)
    assert resumed(lambda: as_parquet(2)) == ({"a": 2}, False)


def test_records_that_name_files_which_compiled_code_reads_are_always_mapped(capsys):
    def price(_, path):
        return [(duckdb.read_parquet(path).fetchall()[0][0], 1)]

    duckdb = pytest.importorskip("duckdb", reason="needs the dev extra")
    write("in", "DATA/PRICE.PARQUET\n".lower())
    for number in (1, 2):
        as_parquet(number)
        assert dict(run("in", price, cache=True)) == {number: 1}
    assert "compiled code may have read DATA/PRICE".lower() in capsys.readouterr().err


def test_a_cached_task_that_uses_the_network_is_run_again(capsys):
    write("in", "a\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        for _ in range(2):
            run("in", lambda *_: socket.create_connection(address).close(), cache=True)
    assert "it may use the network" in capsys.readouterr().err


def test_a_cached_task_whose_compiled_code_may_use_a_service_is_run_again(capsys):
    write("in", "a\n")
    for _ in range(2):
        run("in", lambda *_: sqlite3 and [("postgresql://localhost/shop", 1)], cache=True)
    assert "it may use the network" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("mapper", "reads_it"),
    [
        (lambda *_: [(date.today(), 1)], True),
        (lambda *_: [(time.time(), 1)], True),
        (lambda *_, clock=time.time: [(clock(), 1)], True),
        (lambda *_: [("select current_date", 1)], True),
        (lambda *_: time.sleep(0), False),
        (lambda *_: [("now", date(2026, 1, 1))], False),
    ],
)
def test_a_cached_task_that_may_read_the_clock_is_run_again(mapper, reads_it, capsys):
    write("in", "a\n")
    reused = [run("in", mapper, cache=True).stats["map_tasks_reused"] for _ in range(2)]
    assert reused == [0, not reads_it]
    assert ("its code may read the clock" in capsys.readouterr().err) == reads_it


def test_large_data_that_a_mapper_holds_is_compared_too():
    def reused(table):
        return run("in", lambda *_: [(len(table), 1)], cache=True).stats["map_tasks_reused"]

    write("in", "a\n")
    index = {f"w{n}": {f"d{n}", f"d{n + 1}", n} for n in range(1000)}
    assert [reused(index), reused(index), reused(index | {"w999": {"other"}})] == [0, 1, 0]
