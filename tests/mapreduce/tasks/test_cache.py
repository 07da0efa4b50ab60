import pytest

from mapreduce import Mapper, MapReduce, Sorted, mapreduce
from tests.support.disks import flipped
from tests.support.jobs import add, run, words
from tests.support.programs import python, rows, write

PROGRAM = """
    import re, threading
    from dataclasses import dataclass
    import helper
    from mapreduce import MapReduce, Mapper, mapreduce

    STOP = {"the", "a", "of", "and"}

    @dataclass
    class Words(Mapper):
        pattern: re.Pattern
        lock = threading.Lock()

        def map(self, _, line):
            self.context.count("lines")
            weight = helper.WEIGHT * int(self.context.file("factor").read_text())
            return [(word, weight) for word in self.pattern.findall(line) if word not in STOP]

    add = lambda _, values: sum(values)
    job = MapReduce("in", Words(re.compile("[a-z]+")), add, "out", combiner=add, files=["factor"], cache=True)
    result = mapreduce(job)
    print(result.stats["map_tasks_reused"], result.counters["lines"])
"""


def test_a_rerun_reuses_exactly_the_tasks_whose_input_code_and_files_are_unchanged(work):
    def run():
        done = python("job.py", env={"PYTHONHASHSEED": "random"})
        return done.stdout.split(), dict(rows("out")), done.stderr

    for name, content in {"job.py": PROGRAM, "helper.py": "WEIGHT = 1", "factor": "1"}.items():
        write(name, content)
    write("in/b", "the x y\n"), write("in/c", "x\n")
    assert run()[:2] == (["0", "2"], {"x": "2", "y": "1"})

    write("in/a", "y z\n"), write("in/b", "the x y\n"), write("in/c", "z\n")
    stats, counts, summary = run()
    assert (stats, counts) == (["1", "3"], {"x": "1", "y": "2", "z": "2"})
    assert "reused from the cache" in summary

    write("helper.py", "WEIGHT = 10")
    assert run()[:2] == (["0", "3"], {"x": "10", "y": "20", "z": "20"})
    write("factor", "2")
    assert run()[:2] == (["0", "3"], {"x": "20", "y": "40", "z": "40"})
    write("job.py", PROGRAM.replace('"the", ', ""))
    assert run()[1]["the"] == "20"


@pytest.mark.parametrize("options", [{}, {"partitions": 2}, {"partitioner": Sorted()}])
def test_a_file_that_sorts_first_shifts_no_cached_task(work, options):
    def run():
        job = MapReduce("in", lambda number, line: [(line, number)], cache=True, **options)
        result = mapreduce(job, cluster="inline")
        return list(result), result.stats["map_tasks_reused"]

    write("in/2", "b\nc\n"), write("in/3", "d\n")
    assert run() == ([("b", 1), ("c", 2), ("d", 1)], 0)
    write("in/1", "a\n")
    assert run() == ([("a", 1), ("b", 1), ("c", 2), ("d", 1)], 2)


def test_a_damaged_entry_is_made_again(work, home):
    job = MapReduce(write("in", "some text\n"), Mapper(), cache=True)
    mapreduce(job, cluster="inline")
    for entry in home.glob("cache-*/*/*.*"):
        entry.write_bytes(entry.read_bytes().replace(b"some", b"same"))

    result = mapreduce(job, cluster="inline")

    assert (list(result), result.stats["map_tasks_reused"]) == ([(1, "some text")], 0)


@pytest.mark.parametrize("name", ["code", "seen-*"])
def test_no_task_is_reused_from_a_run_whose_code_or_log_is_damaged(work, home, name, capfd):
    job = MapReduce(write("in", "some text\n"), Mapper(), cache=True)
    mapreduce(job, cluster="inline")
    (path,) = home.glob(f"cache-*/*/{name}")
    # This byte is in the checksum, so the content still loads and only the check can refuse it.
    path.write_bytes(flipped(path.read_bytes(), 8))

    result = mapreduce(job, cluster="inline")

    assert (list(result), result.stats["map_tasks_reused"]) == ([(1, "some text")], 0)
    assert "what was kept of it is damaged" in capfd.readouterr().err


def test_the_cache_is_bounded(work, home, monkeypatch):
    monkeypatch.setenv("MAPREDUCE_CACHE_SIZE", "1MB")

    def reused(letter):
        return run(write("in", letter * 100_000), cache=True).stats["map_tasks_reused"]

    assert list(map(reused, "abcdef")) == [0] * 6
    assert 1 << 19 < sum(path.stat().st_size for path in home.glob("cache-*/*/*")) <= 1 << 20
    assert list(map(reused, "fa")) == [1, 0]


@pytest.mark.parametrize("view", [dict.keys, dict.values, lambda table: memoryview(bytes(table))])
def test_a_change_behind_a_view_is_seen(work, view):
    def first_of(held):
        return lambda *_: [(next(iter(held)), None)]

    write("in", "a")
    assert [dict(run("in", first_of(view({n: n})), cache=True)) for n in (1, 2)] == [{1: None}, {2: None}]


def test_entries_of_the_earlier_encoding_are_never_read(work, home):
    def reused():
        return run("in", words, add, cache=True).stats["map_tasks_reused"]

    write("in", "a b a\n")
    assert (reused(), reused()) == (0, 1)
    (folder,) = home.rglob("cache-*")
    folder.rename(folder.with_name("cache-2"))
    assert reused() == 0
