import gzip
import io
import json
import os
import tarfile
from pathlib import Path

import pytest

from mapreduce import BatchMapper, Items, JobFailed, Mapper, MapReduce, TableMapper, formats, mapreduce
from mapreduce.formats import Csv, JsonLines, Pickle, Text, WholeFile
from mapreduce.graph import Components, GraphJob
from tests.support.jobs import add, failure, run
from tests.support.programs import write

pytestmark = pytest.mark.usefixtures("work")


def line(_, text):
    return [(text, None)]


def outputs(result, folder="out"):
    return {os.path.relpath(file, folder): Path(file).read_bytes() for file in result.files}


class Batches(BatchMapper):
    def map_batch(self, keys, values):
        return [(text, None) for text in values]


class Tables(TableMapper):
    key = "line"


class Held(Mapper):
    def setup(self):
        self.lines = []

    def map(self, key, value):
        self.lines.append((value, None))

    def teardown(self):
        return self.lines


def uneven_files():
    texts = {"big.log": "".join(f"{n}\n" for n in range(300)), "empty": "", "x/y/deep.csv": "a,b\n"}
    texts |= {f"x/{n}.txt": f"small {n}\n" for n in range(5)}
    for name, text in texts.items():
        write(f"in/{name}", text)
    return {name: text.encode() for name, text in texts.items()}


@pytest.mark.parametrize("mapper", [line, Batches(), Tables(), Held()], ids=["map", "batch", "table", "held"])
@pytest.mark.parametrize("split_size", [300, "1MB"])
def test_each_file_has_its_output_whether_it_is_divided_or_shares_a_task(mapper, split_size):
    if isinstance(mapper, Tables):
        pytest.importorskip("pyarrow", reason="needs the parquet extra")
    expected = uneven_files()
    result = run("in", mapper, None, "out", writer=Text(like_input=True), split_size=split_size)
    assert outputs(result) == expected
    assert result.stats["map_tasks"] == (5 if split_size == 300 else 1)
    assert result.stats["records_written"] == 306
    assert len(list(run("out"))) == 306


def test_it_works_with_the_cache_and_when_a_later_step_reads_the_pairs():
    expected, options = uneven_files(), {"writer": Text(like_input=True), "split_size": 300}
    for _ in range(2):
        assert outputs(run("in", line, None, "out", cache=True, **options)) == expected
    step = MapReduce("in", line, None, "kept", **options)
    kept, later = mapreduce([step, MapReduce(step, lambda *_: [(0, 1)], add)], cluster="inline")
    assert (outputs(kept, "kept"), list(later)) == (expected, [(0, 306)])


def test_a_resumed_job_reuses_the_files_that_were_written():
    expected = uneven_files()

    def job(reducer):
        step = MapReduce("in", line, None, "out", writer=Text(like_input=True), split_size=300)
        return [step, MapReduce(step, None, reducer)]

    with pytest.raises(JobFailed):
        mapreduce(job(lambda *_: 1 / 0), cluster="local", slots=1)
    result, _ = mapreduce(job(lambda *_: 1), cluster="local", slots=1, resume=True)
    assert outputs(result) == expected
    assert result.stats["tasks_reused"] >= 5


def test_compressed_shards_stay_so_and_one_with_nothing_left_is_empty(engine):
    for name, numbers in {"a.json.gz": [1, 2, 3], "b/c.jsonl.gz": [4]}.items():
        write(f"in/{name}", gzip.compress("".join(json.dumps({"n": n}) + "\n" for n in numbers).encode()))
    options = {"reader": JsonLines(), "writer": JsonLines(key=None, like_input=True), "cluster": engine}
    result = run("in", lambda _, row: [(0, row)] * (row["n"] % 2), None, "out", **options)
    plain = {name: gzip.decompress(content) for name, content in outputs(result).items()}
    assert plain == {"a.json.gz": b'{"n":1}\n{"n":3}\n', "b/c.jsonl.gz": b""}


@pytest.mark.parametrize(
    ("source", "paths"),
    [
        ("in/", ["2026/a.txt"]),
        ("./in/*/*.txt", ["2026/a.txt"]),
        ("in/2026/../2026/a.txt", ["a.txt"]),
        (["in/2026", "other[1]/"], ["in/2026/a.txt", "other[1]/b"]),
        ("other[1]", ["b"]),
        (["in/.hidden", "in/_SUCCESS"], ["%2Ehidden", "%5FSUCCESS"]),
    ],
)
def test_paths_are_relative_to_the_folder_that_the_job_names(source, paths):
    for name in ("in/2026/a.txt", "in/.hidden", "in/_SUCCESS", "other[1]/b"):
        write(name, "x\n")
    assert list(outputs(run(source, line, None, "out", writer=Text(like_input=True)))) == paths


@pytest.mark.parametrize(
    ("writer", "reader", "names", "paths"),
    [
        (Csv(like_input=True), None, ["a.txt.gz", "b.log.1", "c"], ["a.csv.gz", "b.log.1.csv", "c.csv"]),
        (Csv(like_input=True, delimiter="\t", compression=None), None, ["a.csv.gz"], ["a.tsv"]),
        (
            JsonLines(like_input=True),
            None,
            ["a.csv", "a.txt", "b.txt"],
            ["a.csv.jsonl", "a.txt.jsonl", "b.jsonl"],
        ),
        (Text(like_input=True, compression="xz"), None, ["a.csv.gz", "b"], ["a.csv.xz", "b.xz"]),
        (Text(like_input=True), WholeFile(), ["a.html", "b.pdf"], ["a.txt", "b.pdf.txt"]),
        (Pickle(like_input=True), None, ["a.txt"], ["a.pickle"]),
    ],
)
def test_names_say_the_format_and_compression_of_what_they_hold(writer, reader, names, paths):
    for name in names:
        write(f"in/{name}", gzip.compress(b"x\n") if name.endswith(".gz") else "x\n")
    assert list(outputs(run("in", line, None, "out", reader=reader, writer=writer))) == paths


def test_an_archive_has_one_output():
    with tarfile.open("shard.tar.gz", "w:gz") as archive:
        for name in "ab":
            (member := tarfile.TarInfo(name)).size = 1
            archive.addfile(member, io.BytesIO(name.encode()))
    result = run("shard.tar.gz", line, None, "out", writer=Text(like_input=True, compression=None))
    assert outputs(result) == {"shard.txt": b"a\nb\n"}


def test_an_empty_output_has_the_columns_of_the_others():
    parquet = pytest.importorskip("pyarrow.parquet", reason="needs the parquet extra")
    write("in/a.txt.gz", gzip.compress(b""))
    write("in/b.txt", "x\n")
    for kind in (Csv, formats.Parquet):
        run("in", lambda n, text: [(text, {"n": n})], None, kind.__name__, writer=kind(like_input=True))
    assert gzip.decompress(Path("Csv/a.csv.gz").read_bytes()) == b"key,n\n"
    assert parquet.read_schema("Parquet/a.parquet") == parquet.read_schema("Parquet/b.parquet")
    assert parquet.read_table("Parquet").to_pylist() == [{"key": "x", "n": 1}]


def test_what_cannot_follow_its_input_is_refused_before_any_work():
    write("in/a", "x\n")
    writer = Text(like_input=True)
    assert "can have no reducer" in failure("in", line, add, "out", writer=writer)
    assert "can have no partitions" in failure("in", line, None, "out", writer=writer, partitions=2)
    assert "must read files" in failure(Items([1]), line, None, "out", writer=writer)
    assert "must read files" in failure(MapReduce("in"), line, None, "out", writer=writer)
    assert "another input needs too" in failure({"in": line, "in/a": line}, None, None, "out", writer=writer)
    with pytest.raises(JobFailed, match="not for a graph job"):
        mapreduce(GraphJob("in", Components(), "out", writer=writer), cluster="inline")
    assert not os.path.exists("out")
    with pytest.raises(ValueError, match="Choose one"):
        Csv(like_input=True, partition_by="a")
