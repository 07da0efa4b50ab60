"""limit=."""

import gzip
import itertools
import os
import re
import zipfile
from pathlib import Path

import pytest

from mapreduce import BatchMapper, Items, JobFailed, Mapper, MapReduce, TableMapper, mapreduce
from mapreduce.cli.main import main
from mapreduce.formats import Csv, JsonLines
from mapreduce.graph import Components, EdgeList, GraphJob
from mapreduce.reducers import Count
from tests.support.jobs import add, words
from tests.support.programs import parts, write

pytestmark = pytest.mark.usefixtures("work")


class Places(Mapper):
    def map(self, number, line):
        yield f"{self.context.path}:{number}", line


class BatchPlaces(BatchMapper):
    batch_size = 2

    def map_batch(self, numbers, lines):
        return [
            (f"{path}:{n}", line) for path, n, line in zip(self.context.paths, numbers, lines, strict=True)
        ]


def trial(job, limit, **options):
    return mapreduce(job, "inline", limit=limit, **options)


@pytest.mark.parametrize("mapper", [Places(), BatchPlaces()])
def test_a_trial_maps_the_first_records_with_their_real_keys_and_reads_no_further(mapper):
    write("in/a.txt", "one\ntwo\n")
    write("in/b.txt", "")
    endless = gzip.compress(b"three\n" + os.urandom(500_000).hex("\n", 8).encode(), 1)
    write("in/c.txt.gz", endless[:-1000])  # Reading to its end would fail, as would opening the next.
    write("in/d.txt", b"\0\0\0")
    result = trial(MapReduce("in", mapper, split_size=100), 3)
    assert list(result) == [("in/a.txt:1", "one"), ("in/a.txt:2", "two"), ("in/c.txt.gz:1", "three")]
    assert result.stats["records_read"] == 3


def test_each_input_has_its_own_limit_and_later_steps_have_none():
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.writestr("a.txt", "a b c\n")
        archive.writestr("b.txt", "a b\nz\n")
    counts = MapReduce({"in.zip": words, Items(itertools.repeat("c d")): words}, reducer=add)
    assert dict(trial(MapReduce(counts), 2)) == {"a": 2, "b": 2, "c": 3, "d": 2}


def test_the_limit_counts_the_records_of_a_mappers_own_parse():
    class Pairs(Mapper):
        def parse(self, lines):
            yield from zip(lines, lines, strict=True)

    write("in.txt", "a\n1\nb\n2\nc\n3\n")
    assert list(trial(MapReduce("in.txt", Pairs()), 2)) == [("a", "1"), ("b", "2")]


def test_a_table_mapper_gets_the_first_rows_and_no_bad_row_after_them_counts():
    pytest.importorskip("pyarrow")
    write("in/a.csv", "n\n1\n")
    write("in/b.csv", "n\n2\n3\nfour\n5\n")
    job = MapReduce("in", TableMapper(), reader=Csv(types={"n": int}))
    assert [n for _, n in trial(job, 3)] == [1, 2, 3]
    for limit in (4, 100):
        with pytest.raises(JobFailed, match=r"b\.csv line 4"):
            trial(job, limit)


def test_a_trial_shows_and_returns_every_outputs_pairs_and_leaves_folders_alone(monkeypatch, capsys):
    write("in.txt", "".join(f"{n} {n + 1}\n" for n in range(100)))
    write("taken/mine.txt", "precious")
    linked = GraphJob("in.txt", Components(parse=EdgeList(ids=int)), "new/linked")
    rows = MapReduce(linked, lambda id_, group: [(id_, {"group": group})], None, "taken", writer=JsonLines())
    sizes = MapReduce(linked, lambda id_, group: [(group, id_)], Count(), "s3://nowhere/sizes")
    monkeypatch.setenv("MAPREDUCE_LIMIT", "11")
    first, second = mapreduce([rows, sizes], "inline")
    assert dict(first) == {n: {"group": 0} for n in range(12)}
    assert (list(second), second.files) == ([(0, 12)], [])
    assert sorted(map(str, Path().rglob("*"))) == ["in.txt", "taken", "taken/mine.txt"]
    said = capsys.readouterr().err
    assert "12 records for new/linked" in said
    assert re.search(r"12 records for taken\n +0  {'group': 0}\n", said)
    assert said.count("{'group': 0}") == 10
    assert said.endswith("This was a trial on the first 11 records of each input. No folder was written.\n")


def test_a_trial_and_a_full_run_share_no_work():
    write("in.txt", "a\na\nb\n")
    job = MapReduce("in.txt", words, add, "out", cache=True)
    assert list(trial(job, 1, resume=True)) == [("a", 1)]
    assert not mapreduce(job, "inline", resume=True).stats["tasks_reused"]
    assert b"".join(whole := parts("out").values()).split() in (
        [b"a", b"2", b"b", b"1"],
        [b"b", b"1", b"a", b"2"],
    )
    assert list(trial(job, 1, resume=True)) == [("a", 1)]
    assert list(parts("out").values()) == list(whole)


def test_even_a_quiet_trial_says_that_it_is_one(capsys):
    trial(MapReduce(Items("ab")), 1, quiet=True)
    assert (
        capsys.readouterr().err
        == "This was a trial on the first record of each input. No folder was written.\n"
    )


def test_a_job_of_commands_refuses_a_limit(monkeypatch, capsys):
    write("in.txt", "a\nb\n")
    monkeypatch.setenv("MAPREDUCE_LIMIT", "1")
    with pytest.raises(SystemExit, match="MAPREDUCE_LIMIT are for Python steps"):
        main(["map", "-i", "in.txt", "cat"])
    assert not capsys.readouterr().out
