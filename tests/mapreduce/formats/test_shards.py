"""WebDataset, a file for each record, Arrow IPC, arrays in Parquet, and parts of a given size."""

import gzip
import io
import json
import random
import tarfile
from datetime import date
from pathlib import Path

import pytest

import mapreduce as mr
from framework.errors import TaskError
from mapreduce import Items, JobFailed, MapReduce
from mapreduce.formats import ArrowIpc, Csv, Files, JsonLines, Parquet, Pickle, Text, WebDataset
from mapreduce.reducers import Sum
from tests.support.programs import write
from tests.support.reading import compressed, values

pytestmark = pytest.mark.usefixtures("work")


@pytest.fixture(autouse=True)
def inline(home, monkeypatch):
    monkeypatch.setenv("MAPREDUCE_CLUSTER", "inline")


def files(folder="out"):
    found = (path for path in sorted(Path(folder).rglob("*")) if path.is_file() and path.name[0] not in "._")
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def tar(*names):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(name)
            archive.addfile(member, io.BytesIO(name.encode()))
    return buffer.getvalue()


@pytest.mark.peers
def test_the_webdataset_package_and_we_read_one_anothers_shards():
    webdataset, numpy = pytest.importorskip("webdataset"), pytest.importorskip("numpy")
    samples = [
        {
            "__key__": f"é.d/{'long' * 40}{n}",
            "seg.bin": b"\0" * n,
            "cls": n,
            "txt": "é",
            "json": {"a": [n]},
            "npy": numpy.eye(2),
        }
        for n in range(5)
    ]
    mr.from_items(samples).write_webdataset("out", part_records=2)
    shards = [f"out/{name}" for name in files()]
    decoded = list(webdataset.WebDataset(shards, shardshuffle=False).decode())
    numpy.testing.assert_equal([{name: each[name] for name in samples[0]} for each in decoded], samples)
    with webdataset.TarWriter("theirs.tar.gz") as writer:
        list(map(writer.write, samples))
    raw = webdataset.WebDataset("theirs.tar.gz", shardshuffle=False)
    assert list(mr.read_webdataset("theirs.tar.gz")) == [
        {name: each[name] for name in samples[0]} for each in raw
    ]


def test_a_shard_gives_samples_or_says_why_not():
    shard = tar("./a/1.JPG", "./a/1.x.txt", "README", "./a/._2.jpg", "./a/2.jpg")
    expected = [
        {"__key__": "a/1", "jpg": b"./a/1.JPG", "x.txt": b"./a/1.x.txt"},
        {"__key__": "a/2", "jpg": b"./a/2.jpg"},
    ]
    assert values(WebDataset(), shard) == values(WebDataset(), compressed(shard, "zstd")) == expected
    for content, problem in (tar("1.a", "2.a", "1.b"), "side by side"), (shard[:1500], "cut short"):
        with pytest.raises(TaskError, match=problem):
            values(WebDataset(), content)


@pytest.mark.parametrize(
    ("samples", "problem"),
    [
        ([{"txt": "a"}], "must be a relative path"),
        ([{"__key__": "a.jpg", "txt": "a"}], "no dot"),
        ([{"__key__": "../a", "txt": "a"}], "must be a relative path"),
        ([{"__key__": "a", "txt": "a"}, {"__key__": "a", "cls": 1}], "Two samples"),
        ([{"__key__": "a", "jpg": None}], "no data"),
        ([{"__key__": "a", "x/y": b""}], "no extension"),
        ([{"__key__": "a", "jpg": 1.5}], "Encode it"),
    ],
)
def test_a_sample_that_would_not_come_back_is_refused(samples, problem):
    with pytest.raises(JobFailed, match=problem):
        mr.from_items(samples).write_webdataset("out")


def test_each_record_becomes_its_file_and_a_rerun_replaces_them_all(place):
    def written(*paths):
        mr.from_items({"path": path, "data": path} for path in paths).write_files(place.url, overwrite=True)
        return {file["path"].removeprefix(f"{place.url}/"): file["data"] for file in mr.read_files(place.url)}

    assert written("a/é b.txt", "day=1/c", "d") == {
        "a/é b.txt": "a/é b.txt".encode(),
        "d": b"d",
        "day=1/c": b"day=1/c",
    }
    assert written("day=1/c", "a") == {"a": b"a", "day=1/c": b"day=1/c"}


@pytest.mark.parametrize(
    "paths",
    [
        ["../x"],
        ["/tmp/x"],
        ["a/../../x"],
        ["a\\..\\x"],
        [""],
        ["a/"],
        ["_SUCCESS"],
        ["x" * 256],
        ["a", "a"],
        ["a", "a/b"],
    ],
    ids=lambda paths: paths[-1][:12],
)
def test_a_path_that_would_leave_the_folder_or_clash_is_refused(paths, work):
    with pytest.raises(JobFailed, match=r"no path within|longer than|would have the path"):
        mr.mapreduce(MapReduce(Items(paths), lambda _, path: [(path, b"")], None, "out", writer=Files()))
    assert not list(work.iterdir())


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_arrow_parts_agree_and_other_programs_read_them(compression):
    dataset = pytest.importorskip("pyarrow.dataset")
    rows = [
        {"n": 1, "day": date(2026, 1, 1), "p": "a"},
        {"n": 1.5, "x": [1], "p": "a"},
        {"n": None, "p": "b"},
    ]
    mr.from_items(rows).write_arrow("out", part_records=1, partition_by="p", compression=compression)
    expected = [dict.fromkeys(["n", "day", "x"]) | row for row in rows]
    assert dataset.dataset("out", format="ipc", partitioning="hive").to_table().to_pylist() == expected
    assert (
        list(mr.read_arrow("out")) == list(mr.read_arrow("out").map_tables(lambda table: table)) == expected
    )
    assert mr.read_arrow("out").count() == 3


def test_arrow_is_read_as_a_file_or_a_stream_in_any_splits():
    pa = pytest.importorskip("pyarrow")
    table = pa.table({"n": range(10), "s": pa.array(list("abababcdcd")).dictionary_encode()})
    for new in pa.ipc.new_file, pa.ipc.new_stream:
        with new(buffer := io.BytesIO(), table.schema) as file:
            file.write_table(table, 3)
        content = buffer.getvalue()
        for stored, split_size in (content, None), (content, 100), (compressed(content, "gzip"), 100):
            assert values(ArrowIpc(), stored, split_size) == table.to_pylist()
        assert values(ArrowIpc(columns=["s"]), content)[0] == {"s": "a"}
        with pytest.raises(TaskError, match="cut short"):
            values(ArrowIpc(), content[:-8])


@pytest.mark.parametrize("writer", [Parquet, ArrowIpc])
def test_arrays_come_back_with_their_shapes_and_dtypes(writer):
    numpy, pq = pytest.importorskip("numpy"), pytest.importorskip("pyarrow.parquet")
    image = numpy.arange(24, dtype="uint8").reshape(2, 4, 3)
    rows = [
        {"same": image.T, "sizes": image, "gaps": image > 5, "inner": {"x": [image.astype("float16")]}},
        {"same": image.T + 1, "sizes": image[0], "gaps": None, "inner": {"x": []}},
        {"same": image.T + 2, "sizes": image[:0], "gaps": image > 6, "inner": None},
    ]
    for options in {}, {"part_records": 1}:
        mr.from_items(rows).write("out", writer(**options))
        mr.read("out", writer()).write("copy", writer())
        assert repr(list(mr.read("copy", writer()))) == repr(rows)
    if writer is Parquet:
        same = pq.read_table("copy")["same"].combine_chunks()
        assert same.to_numpy_ndarray().shape == (3, 3, 4, 2)


@pytest.mark.parametrize("writer", [Text, Csv, JsonLines, Pickle])
def test_all_parts_but_the_last_have_so_many_records_however_the_input_was_divided(writer):
    write("in", "".join(f"{'x' * (n % 50)} {n}\n" for n in range(2500)))
    found = []
    for split_size in 3000, 50_000:
        step = MapReduce(
            "in",
            lambda n, line: [(n, line)],
            None,
            "out",
            split_size=split_size,
            writer=writer(part_records=1000),
        )
        mr.mapreduce(step, slots=split_size % 7)
        found.append(files())
    assert found[0] == found[1]
    manifest = json.loads(Path("out/_SUCCESS").read_text())
    assert [part["records"] for part in manifest["parts"]] == [1000, 1000, 500]


def test_parts_keep_the_order_of_a_reducer_and_begin_anew_in_each_folder(engine):
    rows = [{"n": n, "p": n % 3} for n in range(20)]
    ds = mr.from_items(rows).sort(lambda row: -row["n"], partitions=3)
    ds.write_jsonl("out", part_records=4, partition_by="p", cluster=engine)
    found = {
        name: [json.loads(line)["n"] for line in content.splitlines()] for name, content in files().items()
    }
    assert (len(found), found["p=1/part-00000.jsonl"], found["p=2/part-00001.jsonl"]) == (
        6,
        [19, 16, 13, 10],
        [5, 2],
    )
    mr.mapreduce(MapReduce(Items([]), None, Sum(), "none", writer=Text(part_records=4)), engine)
    assert files("none") == {"part-00000": b""}


@pytest.mark.parametrize(
    "writer", [lambda **size: JsonLines(compression="gzip", **size), Csv, Parquet, WebDataset], ids=range(4)
)
def test_parts_have_about_the_size_that_is_asked_for(writer):
    pytest.importorskip("pyarrow")
    noise = random.Random(1)
    rows = [{"__key__": str(n), "txt": noise.randbytes(noise.randrange(200)).hex()} for n in range(3000)]
    found = []
    for split_size in 20_000, 400_000:
        mr.from_items(rows).map(dict, split_size=split_size).write("out", writer(part_size=50_000))
        found.append(files())
    assert found[0] == found[1]
    *sizes, last = map(len, found[0].values())
    assert all(35_000 < size < 60_000 for size in sizes) and last < 60_000


def test_a_record_larger_than_a_part_leaves_no_gap_in_the_names():
    mr.from_items(["a" * 10, "b" * 1000, "c" * 10]).write_text("out", part_size=100)
    assert list(files()) == ["part-00000", "part-00001"]
    for options in (
        {"part_size": 1, "part_records": 1},
        {"part_records": 0},
        {"part_size": 1, "like_input": True},
    ):
        with pytest.raises(ValueError, match="part_"):
            Text(**options)


@pytest.mark.parametrize("name", ["a.arrow", "a.arrow.gz"])
def test_arrow_has_its_rows_with_no_column_read_and_keeps_a_named_index(name):
    pandas = pytest.importorskip("pandas")
    pandas.DataFrame({"a": range(7)}, pandas.RangeIndex(10, 17, name="id")).to_feather("a.arrow", chunksize=2)
    Path("a.arrow.gz").write_bytes(gzip.compress(Path("a.arrow").read_bytes()))
    ds = mr.read_arrow(name, split_size=500)
    assert ds.count() == 7
    assert list(ds) == [{"a": n, "id": n + 10} for n in range(7)]


def test_files_that_could_not_be_placed_leave_the_earlier_ones():
    mr.from_items([{"path": "good", "data": "x"}]).write_files("out")
    Path("out/empty").mkdir()
    for path in "empty", "/".join(["d" * 200] * 25):
        with pytest.raises(mr.JobFailed, match="Nothing was written"):
            mr.from_items([{"path": path, "data": "y"}]).write_files("out", overwrite=True)
        assert Path("out/good").read_text() == "x"


def test_json_that_is_already_text_is_not_encoded_again():
    mr.from_items([{"__key__": "a", "json": '{"a": 1}'}]).write_webdataset("out")
    assert mr.read_webdataset("out").take(1)[0]["json"] == b'{"a": 1}'


def test_a_frame_has_arrays_with_their_shapes():
    numpy, _ = pytest.importorskip("numpy"), pytest.importorskip("pandas")
    rows = [{"same": numpy.ones((2, 3)), "ragged": numpy.ones((n, 2))} for n in (1, 2)]
    frame = mr.from_items(rows).to_pandas()
    assert [array.shape for array in (*frame.same, *frame.ragged)] == [(2, 3), (2, 3), (1, 2), (2, 2)]
