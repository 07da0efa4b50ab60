"""Outputs with folders in them, and Parquet's manifest, in each kind of place."""

import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

from mapreduce import Items, JobFailed, MapReduce, formats, mapreduce
from mapreduce.formats import JsonLines, Text
from mapreduce.storage import folder
from mapreduce.tasks.output import commit
from tests.support.jobs import as_pair, failure, run
from tests.support.programs import write
from tests.support.s3 import serving
from tests.support.store import fm, ls, put

pytestmark = pytest.mark.usefixtures("work")


class Disk:
    url, put = "out", staticmethod(lambda name, text: write(f"out/{name}", text))

    def names(self):
        return {str(path.relative_to("out")) for path in Path("out").rglob("*")}


class Mounted(Disk):
    """A file system behind a URL that has real folders, as SFTP and HDFS do."""

    @property
    def url(self):
        return f"local://{Path('out').absolute()}"


class Store:
    url, put = "store://out", staticmethod(lambda name, text: put(f"/out/{name}", text))

    def names(self):
        return {path.removeprefix("/out/").rstrip("/") for path in ls("-R", "/out")} - {"/out", ""}


class Bucket:
    url = "s3://bucket/out"

    def __init__(self, s3):
        self.s3 = s3

    def put(self, name, text):
        self.s3.put(f"out/{name}", text)

    def names(self):
        return {str(path) for key in self.s3.objects("out/") for path in (Path(key), *Path(key).parents[:-1])}


@pytest.fixture(params=[Disk, Mounted, Store, Bucket])
def place(request):
    if request.param is Mounted:
        pytest.importorskip("fsspec", reason="needs the s3 extra")
    if request.param is not Bucket:
        yield request.param()
        return
    with serving() as s3:
        s3.backend.create_bucket("bucket", "us-east-1")
        yield Bucket(s3)


def job(days, out="out", kind=JsonLines, by="day"):
    rows = Items([(None, {"day": day, "n": 1}) for day in days])
    return MapReduce(rows, as_pair, None, out, writer=kind(key=None, partition_by=by), overwrite=True)


def store(*arguments, **options):
    return mapreduce(job(*arguments, **options), cluster="inline")


def days(source, kind=JsonLines):
    return [row["day"] for _, row in run(source, reader=kind())]


def test_replacing_leaves_no_stale_folder_and_touches_no_file_of_the_users(place, capfd):
    pytest.importorskip("pyarrow", reason="needs the parquet extra")
    parquet = formats.Parquet
    store(["1", "2", "3"], place.url, parquet)
    assert "replacing an earlier" not in capfd.readouterr().err
    place.put("day=1/.DS_Store", "the user's")
    store(["3", "4"], place.url, parquet)
    assert "replacing an earlier output" in capfd.readouterr().err
    kept = {"_SUCCESS", "day=1", "day=1/.DS_Store"}
    parts = {f"day={day}{name}" for day in "34" for name in ("", "/part-00000.parquet")}
    assert place.names() == kept | parts | {"day=3/_SUCCESS.parquet"}
    assert (days(place.url, parquet), days(f"{place.url}/day=4", parquet)) == (["3", "4"], ["4"])
    store(["5"], place.url, by=None)
    assert place.names() == kept | {"part-00000.jsonl"}
    store(["6"], place.url)
    place.put("day=6/notes.txt", "the user's")
    with pytest.raises(JobFailed, match=r"it holds day=6/notes\.txt, which no job wrote"):
        store(["7"], place.url)
    place.put("day=6/part-00001.jsonl", "{}")
    for source in (place.url, f"{place.url}/day=6"):
        assert "day=6/part-00001.jsonl is not part of the output" in failure(source)


def test_a_name_may_change_from_a_files_to_a_folders_and_back(place):
    for name in ("a", "a/b", "a"):
        shutil.rmtree("in", ignore_errors=True)
        write(f"in/{name}", "x\n")
        run("in", None, None, place.url, writer=Text(like_input=True), overwrite=True)
        assert place.names() == {"_SUCCESS", "a", name}


def test_one_job_writes_two_folders_in_the_store():
    mapreduce([job([1], "store://a"), job([2], "store://b")], cluster="inline")
    assert (days("store://a"), days("store://b")) == ([1], [2])
    fm("mv", "/a", "/c")
    assert days("store://c") == [1]


def test_a_worker_that_sees_neither_of_two_folders_has_each_served(monkeypatch):
    monkeypatch.setattr(folder.Folder, "_shared", lambda _: False)
    mapreduce([job([1], "a"), job([2], "b")], cluster="inline")
    assert (days("a"), days("b")) == ([1], [2])


def test_partition_folders_are_written_on_every_engine(engine):
    mapreduce(job(["007", None, "12"]), cluster=engine)
    assert days("out") == ["007", "12", None]


def test_a_missing_or_changed_part_is_noticed_at_any_depth():
    store([1, 2])
    shutil.rmtree("out/day=2")
    assert "such as day=2/part-00000.jsonl" in failure("out")
    assert days("out/day=1") == [1]
    write("out/day=1/part-00000.jsonl", "{}\n")
    assert "day=1/part-00000.jsonl has been changed" in failure("out/day=1")
    with pytest.raises(JobFailed, match="has been changed since a job wrote it"):
        store([3])


def test_a_folder_that_is_added_counts_only_as_an_output_of_its_own():
    store([1])
    run(Items([(0, 0)]), as_pair, None, "out/day=2", writer=JsonLines())
    assert days("out") == days("out/") == [1, 2]
    os.remove("out/day=2/_SUCCESS")
    assert "day=2/part-00000.jsonl is not part of the output" in failure("out")


def test_another_programs_marker_does_not_take_the_manifest_of_an_output_below_it():
    pytest.importorskip("pyarrow", reason="needs the parquet extra")
    store(["1"], "out/run=1", formats.Parquet)
    write("out/_SUCCESS", "")
    assert days("out", formats.Parquet) == ["1"]


def test_a_disk_that_ignores_case_gets_no_two_files_under_one_name(monkeypatch):
    monkeypatch.setattr(folder, "_ignores_case", lambda _: True)
    write("in/a", "1\n"), write("in/A", "2\n")
    if len(os.listdir("in")) < 2:
        pytest.skip("needs a disk that can hold the input")
    assert "cannot tell A from a" in failure("in", None, None, "out", writer=Text(like_input=True))


def test_a_link_in_place_of_a_folder_is_not_followed():
    store([1])
    os.rename("out/day=1", "elsewhere")
    os.symlink("../elsewhere", "out/day=1")
    with pytest.raises(JobFailed, match="it holds day=1, which no _SUCCESS of ours"):
        store([2])
    assert os.listdir("elsewhere") == ["part-00000.jsonl"]


@pytest.mark.parametrize("name", ["day=1", "day=1/part-00000.jsonl", "day=1/part-00000.jsonl/x"])
def test_a_file_that_appears_in_the_way_of_a_part_is_kept(name):
    def intrude(_, day):
        write(f"out/{name}", "the user's")
        return [(day, 0)]

    writer = JsonLines(key="day", partition_by="day")
    assert f"{name} has appeared" in failure(Items([1]), intrude, None, "out", writer=writer)
    assert Path("out", name).read_text() == "the user's"


def test_a_swap_that_fails_at_any_flush_is_finished_by_the_next_run(monkeypatch):
    pytest.importorskip("pyarrow", reason="needs the parquet extra")
    for flushes in range(6):
        store([1, 2], kind=formats.Parquet)
        left = iter(range(flushes))

        def flush(path, left=left):
            if next(left, None) is None:
                raise OSError(5, "Input/output error")

        with monkeypatch.context() as patch, pytest.raises(JobFailed, match="is incomplete"):
            patch.setattr(folder, "flush_path", flush)
            store([2, 3], kind=formats.Parquet)
        assert "ZeroDivisionError" in failure(Items([1]), lambda *_: 1 / 0, None, "out", overwrite=True)
        assert days("out", formats.Parquet) == [2, 3]
        assert sorted(os.listdir("out")) == ["_SUCCESS", "day=2", "day=3"]


def test_parts_with_no_extension_are_read_and_replaced():
    writer = JsonLines(key="day")
    writer.part_extension = ""
    run(Items([(1, 0)]), as_pair, None, "out", writer=writer)
    assert (Disk().names(), days("out")) == ({"_SUCCESS", "part-00000"}, [1])
    run(Items([(2, 0)]), as_pair, None, "out", writer=JsonLines(key="day"))
    assert Disk().names() == {"_SUCCESS", "part-00000.jsonl"}


def test_a_table_with_an_added_day_is_refused_by_that_day(work):
    def write_to(folder, row, **options):
        job = MapReduce(Items([row]), None, None, folder, writer=JsonLines(key=None, **options))
        mapreduce(job, cluster="inline")

    write_to("lake", {"day": 1, "n": 1}, partition_by="day")
    write_to("lake/day=2", {"n": 2})
    with pytest.raises(JobFailed, match="it holds another job's output in day=2/"):
        write_to("lake", {"day": 1, "n": 1}, partition_by="day")


def test_a_table_of_added_days_alone_is_not_said_to_be_no_jobs(place):
    store([1], f"{place.url}/day=1", by=None)
    with pytest.raises(JobFailed, match=r"another job's output in day=1/|day=1, which no _SUCCESS of ours"):
        store([1], place.url)


def test_an_added_day_is_named_whatever_its_files_are_called():
    store([1])
    write("in/2026.txt", "x\n")
    run("in", None, None, "out/day=2", writer=Text(like_input=True))
    with pytest.raises(JobFailed, match="it holds another job's output in day=2/"):
        store([1])


@pytest.mark.parametrize("day", [2, 3])
def test_a_day_that_is_added_while_the_table_is_written_stays_whole(place, monkeypatch, day):
    pytest.importorskip("pyarrow", reason="needs the parquet extra")
    added = {f"day={day}/{name}" for name in ("_SUCCESS", "_SUCCESS.parquet", "part-00007.parquet")}

    def prepare(*arguments, original=commit._prepare):
        for name in added:
            place.put(name, "the other job's")
        return original(*arguments)

    store([1], place.url, formats.Parquet)
    monkeypatch.setattr(commit, "_prepare", prepare)
    with pytest.raises(JobFailed, match="another job has begun to write") if day == 2 else nullcontext():
        store([1, 2], place.url, formats.Parquet)
    assert {name for name in place.names() if name.startswith(f"day={day}/")} == added


def test_added_days_have_the_types_of_the_table():
    def add(folder, **options):
        run(Items([{"n": 1, "x": 0}]), None, None, folder, writer=JsonLines(key=None, **options))

    store(["1"])
    add("out/day=2")
    add("out/day=3", partition_by="n")
    write("out/day=4/data.jsonl", "{}\n")
    assert days("out") == ["1", "2", "3", "4"]


def test_an_earlier_day_that_is_being_added_does_not_hide_the_manifest():
    pytest.importorskip("pyarrow", reason="needs the parquet extra")
    store(["1", "2"], kind=formats.Parquet)
    write("out/day=0/_temporary/job/staged", "x")
    assert days("out/day=2", formats.Parquet) == ["2"]
