"""A task is run again once anything that it has read, listed or run has changed."""

import glob
import linecache
import os
import pickle
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date
from importlib import import_module, metadata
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


def as_long_as(number):
    write("data/price.txt", "x" * number)


def as_a_link(number):
    Path("current").unlink(missing_ok=True)
    os.symlink(str(number), "current")


def as_a_list(number):
    write("list of prices.csv", f"n\n{number}\n")


def as_a_query(number):
    write("elsewhere/n.tsv", f"n\n{number}\n")
    if number == 1:
        write("query.sql", "from 'elsewhere/n.tsv'")


def selected(query):
    import duckdb

    return duckdb.sql(query).fetchall()[0][0]


def after_an_append(name):
    open(path_of(f"{name}.txt"), "a").close()
    return Path(path_of(f"{name}.txt")).read_text()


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
    "after an append": (as_text, after_an_append),
    "os.access": (as_a_file_each, lambda _: 1 + os.access(path_of("2.txt"), os.R_OK)),
    "os.lstat": (as_a_file_each, lambda _: 1 + os.path.lexists(path_of("2.txt"))),
    "its size": (as_long_as, lambda _: sum(entry.stat().st_size for entry in os.scandir(path_of("")))),
    "a link": (as_a_link, lambda _: os.readlink("current")),
    "a pattern": (as_a_file_each, lambda _: len(glob.glob(path_of("*")))),
    "its existence": (as_a_file_each, lambda _: 1 + os.path.exists(path_of("2.txt"))),
    "sqlite3": (as_database, with_sqlite),
    "numpy": (as_text, with_numpy),
    "polars": (as_parquet, with_polars),
    "duckdb": (as_parquet, with_duckdb),
    "duckdb, a computed name": (as_a_list, lambda name: selected(f"from 'list of {name}s.csv'")),
    "duckdb, a template": (as_a_list, lambda name: selected("from 'list of %ss.csv'" % name)),  # noqa: UP031
    "duckdb, a computed folder": (as_parquet, lambda name: selected(f"from 'data/{name}" + ".parquet'")),
    "duckdb, a configuration": (as_a_query, lambda _: selected(Path("query.sql").read_text())),
}


@pytest.mark.parametrize("how", READERS)
def test_a_cached_task_is_reused_until_a_file_that_it_has_read_changes(how):
    def once():
        result = run("in", lambda _, name: [(int(read(name)), 1)], cache=True)
        return *dict(result), result.stats["map_tasks_reused"]

    if (library := how.partition(",")[0]) in ("numpy", "polars", "duckdb"):
        pytest.importorskip(library, reason="needs the dev extra")
    store, read = READERS[how]
    write("in", "price\n"), store(1)
    assert [once(), once()] == [(1, 0), (1, 1)]
    store(2)
    assert once() == (2, 0)


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs /dev/shm")
def test_a_file_in_shared_memory_counts_although_devices_do_not():
    def once():
        result = run(
            "in", lambda _, line: [(price.read_text() + Path(os.devnull).read_text(), 1)], cache=True
        )
        return *dict(result), result.stats["map_tasks_reused"]

    write("in", "price\n")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        price = write(f"{folder}/price", "1")
        assert [once(), once()] == [("1", 0), ("1", 1)]
        write(price, "2")
        assert once() == ("2", 0)


COMMANDS = {
    "a command": lambda name: subprocess.check_output(["cat", path_of(f"{name}.txt")]),
    "a shell": lambda name: subprocess.check_output(f"cat <{path_of(name)}.txt", shell=True),
    "in another folder": lambda name: subprocess.check_output(["cat", name + ".txt"], cwd=path_of("")),
    "a script": lambda _: subprocess.check_output(["sh", "show.sh"]),
    "python": lambda _: subprocess.check_output(
        [sys.executable, "-c", "print(open('data/price.txt').read())"]
    ),
}


@pytest.mark.parametrize("how", COMMANDS)
def test_a_task_that_runs_a_command_is_resumed_only_if_all_that_it_may_read_is_unchanged(how):
    def mapper(_, name):
        return [(int(command(name)), 1)]

    def resumed(number):
        with pytest.raises(JobFailed, match="ZeroDivisionError"):
            mapreduce(MapReduce("in", mapper, lambda *_: 1 / 0), "inline", resume=True)
        if number:
            as_text(number)
        result = mapreduce(MapReduce("in", mapper, add), "inline", resume=True)
        return *dict(result), result.stats["map_tasks_reused"] > 0

    command = COMMANDS[how]
    write("in", "price\n"), as_text(1), write("show.sh", "cat data/price.txt")
    assert [resumed(None), resumed(2)] == [(1, how != "python"), (2, False)]


def test_a_cached_task_that_runs_a_command_is_run_again(capsys):
    write("in", "a\n")
    for _ in range(2):
        run("in", lambda *_: [(subprocess.check_output("true"), 1)], cache=True)
    assert "it runs another program" in capsys.readouterr().err


def test_looking_for_plugins_or_files_does_not_tie_a_task_to_all_that_lies_beside_them(monkeypatch):
    def mapper(*_):
        found = metadata.entry_points(group="none"), glob.glob("*.model"), dict(os.environ)
        return [(len(found), 1)]

    def reused():
        return run("in", mapper, cache=True).stats["map_tasks_reused"]

    monkeypatch.syspath_prepend(".")
    write("in", "a\n"), write("notes", "a"), reused()
    write("notes", "more"), monkeypatch.setenv("OLDPWD", "/elsewhere")
    assert reused() == 1


def test_the_watched_functions_behave_as_the_real_ones():
    def mapper(*_):
        class Holder:
            stat = os.stat

        is_able = os.access in os.supports_effective_ids and os.stat in os.supports_dir_fd
        return [(Holder().stat("in").st_size, (is_able, pickle.loads(pickle.dumps(os.stat)) is os.stat))]

    write("in", "a\n")
    assert list(run("in", mapper, cache=True)) == mapper()


def test_a_new_variable_counts_for_a_task_that_lists_them(monkeypatch):
    def features():
        return list(run("in", lambda *_: [(n, 1) for n in os.environ if n.endswith("-ON")], cache=True))

    write("in", "a\n")
    assert features() == []
    monkeypatch.setenv("FEATURE-ON", "1")
    assert features() == [("FEATURE-ON", 1)]


def test_a_path_in_large_data_counts():
    def price():
        return list(run("in", lambda _, name: [(selected(f"from '{paths[name]}'"), 1)], cache=True))

    pytest.importorskip("duckdb", reason="needs the dev extra")
    paths = {str(number): "x" for number in range(300)} | {"price": path_of("price") + ".PARQUET".lower()}
    write("in", "price\n")
    for number in (1, 2):
        as_parquet(number)
        assert price() == [(number, 1)]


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
