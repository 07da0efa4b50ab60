"""Outputs with folders in them, and Parquet's manifest, in each kind of place."""

import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

from mapreduce import Items, JobFailed, MapReduce, formats, mapreduce
from mapreduce.formats import JsonLines, Text
from mapreduce.storage import folder, folder_commit
from mapreduce.tasks.output import commit
from tests.support.jobs import as_pair, failure, run
from tests.support.places import Disk
from tests.support.programs import write
from tests.support.store import fm

pytestmark = pytest.mark.usefixtures("work")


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
    own = "", "/part-00000.parquet", "/_SUCCESS", "/_SUCCESS.parquet"
    assert place.names() == kept | {f"day={day}{name}" for day in "34" for name in own} | {
        ".partition_by.day.str"
    }
    assert (days(place.url, parquet), days(f"{place.url}/day=4", parquet)) == (["3", "4"], ["4"])
    store(["5"], place.url, by=None)
    assert place.names() == kept | {"part-00000.jsonl"}
    store(["6"], place.url)
    place.put("day=6/notes.txt", "the user's")
    with pytest.raises(JobFailed, match=r"it holds day=6/notes\.txt, which no job wrote"):
        store(["7"], place.url)
    place.put("day=6/part-00001.jsonl", "{}")
    for source in (place.url, f"{place.url}/day=6"):
        assert "day=6: part-00001.jsonl is not part of the output" in failure(source)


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
    os.remove("out/day=2/part-00000.jsonl")
    assert "out/day=2: it lacks 1 of the parts" in failure("out")
    assert days("out/day=1") == [1]
    write("out/day=1/part-00000.jsonl", "{}\n")
    assert "day=1: part-00000.jsonl has been changed" in failure("out/day=1")
    with pytest.raises(JobFailed, match="has been changed since a job wrote it"):
        store([3])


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
    with pytest.raises(JobFailed, match="it holds day=1, which no _SUCCESS of ours lists"):
        store([2])
    assert sorted(os.listdir("elsewhere")) == ["_SUCCESS", "part-00000.jsonl"]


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
            patch.setattr(folder_commit, "flush_path", flush)
            store([2, 3], kind=formats.Parquet)
        assert "ZeroDivisionError" in failure(Items([1]), lambda *_: 1 / 0, None, "out", overwrite=True)
        assert days("out", formats.Parquet) == [2, 3]
        assert sorted(os.listdir("out")) == [".partition_by.day.int", "_SUCCESS", "day=2", "day=3"]


def test_parts_with_no_extension_are_read_and_replaced():
    writer = JsonLines(key="day")
    writer.part_extension = ""
    run(Items([(1, 0)]), as_pair, None, "out", writer=writer)
    assert (Disk().names(), days("out")) == ({"_SUCCESS", "part-00000"}, [1])
    run(Items([(2, 0)]), as_pair, None, "out", writer=JsonLines(key="day"))
    assert Disk().names() == {"_SUCCESS", "part-00000.jsonl"}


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
    with pytest.raises(JobFailed, match="day=2/_SUCCESS has appeared") if day == 2 else nullcontext():
        store([1, 2], place.url, formats.Parquet)
    assert {name for name in place.names() if name.startswith(f"day={day}/")} == added


def test_added_days_have_the_types_of_the_table():
    def add(folder, **options):
        run(Items([{"n": 1, "x": 0}]), None, None, folder, writer=JsonLines(key=None, **options))

    store(["1"])
    add("out/day=2")
    add("out/day=3")
    write("out/day=4/data.jsonl", "{}\n")
    assert days("out") == ["1", "2", "3", "4"]


def test_an_earlier_day_that_is_being_added_does_not_hide_the_manifest():
    pytest.importorskip("pyarrow", reason="needs the parquet extra")
    store(["1", "2"], kind=formats.Parquet)
    write("out/day=0/_temporary/job/staged", "x")
    assert days("out/day=2", formats.Parquet) == ["2"]
