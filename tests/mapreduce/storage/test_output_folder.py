import datetime
import errno
import itertools
import json
import os
from decimal import Decimal

import pytest

from framework.system.durability import flush_path, flush_to_drive
from mapreduce import Items, JobFailed, MapReduce, submit
from mapreduce.storage.folder import Folder
from tests.support.jobs import add, as_pair, failure, run, words
from tests.support.programs import parts, python, rows, until, write


@pytest.fixture(autouse=True)
def source(work):
    write("data/in/a", "x y x\n")


def count(folder="out", mapper=words, **options):
    return run("data/in", mapper, add, folder, **options)


def test_values_have_one_text_form(work):
    values = [
        "a\\b\tc\r\n",
        1.5,
        float("nan"),
        True,
        {2, 1},
        {"k": (1, None)},
        datetime.date(2026, 1, 2),
        Decimal("1.10"),
    ]
    run(Items(enumerate(values)), as_pair, output_folder="out")
    written = [r"a\\b\tc\r\n", "1.5", "NaN", "true", "[1,2]", '{"k":[1,null]}', '"2026-01-02"', "1.10"]
    assert [value for _, value in rows("out")] == written


def test_the_manifest_lists_the_parts(work):
    result = count(partitions=2)
    manifest = json.loads((work / "out/_SUCCESS").read_text())
    assert (manifest["format"], manifest["job"]) == (3, result.id)
    assert {part["name"]: part["size_bytes"] for part in manifest["parts"]} == {
        n: len(b) for n, b in parts("out").items()
    }
    assert result.files == [str(work / "out" / name) for name in parts("out")]


def test_a_rerun_replaces_its_own_output_and_keeps_dotfiles(work):
    count(partitions=4)
    write("data/in/b", "z\n"), write("out/.DS_Store", "mine")
    count(partitions=2)
    assert sorted(os.listdir("out")) == [".DS_Store", "_SUCCESS", "part-00000", "part-00001"]
    assert dict(rows("out")) == {"x": "2", "y": "1", "z": "1"}


def test_another_jobs_output_is_replaced_only_with_overwrite():
    count()
    assert "overwrite=True" in failure(Items([("k", 1)]), as_pair, add, "out")
    run(Items([("k", 1)]), as_pair, add, "out", overwrite=True)
    assert rows("out") == [("k", "1")]


@pytest.mark.parametrize(
    ("name", "content"), [("notes.txt", "mine"), ("part-00000", "x\t9\ny\t1\n"), ("_SUCCESS", "")]
)
def test_a_folder_with_anything_else_in_it_is_always_refused(name, content):
    count()
    path = write(f"out/{name}", content)
    assert "Cannot write to out" in failure("data/in", words, add, "out", overwrite=True)
    assert path.read_text() == content and not os.path.exists("out/_temporary")


@pytest.mark.parametrize(
    "folder", ["data/in", "data", "data/in/out", "link", "link/new", "", ".", "..", "data/in/a"]
)
def test_output_that_overlaps_the_input_is_refused(work, folder):
    (work / "link").symlink_to("data/in")
    before = sorted(work.rglob("*"))
    assert "Cannot write to" in failure("data/in", words, add, folder, overwrite=True)
    assert sorted(work.rglob("*")) == before


@pytest.mark.skipif(not os.path.isdir("/proc"), reason="needs /proc")
def test_a_folder_that_cannot_be_made_is_refused():
    assert "Cannot write to /proc/none/out" in failure("data/in", words, add, "/proc/none/out")


def test_overwrite_is_not_taken_from_a_text():
    with pytest.raises(ValueError, match="overwrite must be True, False or"):
        count(overwrite="false")


def test_a_rerun_that_fails_leaves_the_earlier_output(engine):
    count()
    before = parts("out")
    write("data/in/b", b"\xff")
    assert "Nothing was written to out." in failure("data/in", words, add, "out", cluster=engine)
    assert parts("out") == before and sorted(os.listdir("out")) == ["_SUCCESS", "part-00000"]


@pytest.mark.parametrize("renames", range(4))
def test_a_commit_that_is_killed_at_any_step_is_mended_by_the_next_run(work, renames):
    program = """
        import os, sys
        from mapreduce import Items, MapReduce, mapreduce
        left = int(sys.argv[1])

        def watch(event, args):
            global left
            if event == "os.rename" and "_temporary" in str(args[0]) and (left := left - 1) < 0:
                os._exit(9)

        sys.addaudithook(watch)
        mapreduce(MapReduce(Items("ab"), output_folder="out", partitions=2, overwrite=True), cluster="inline")
    """
    count(partitions=3)
    old, new = parts("out"), {"part-00000": b"1\ta\n", "part-00001": b"2\tb\n"}
    assert python(write("job.py", program), renames, check=False).returncode == 9
    assert not (work / "out/_SUCCESS").exists() or parts("out") == old

    failure("data/in", lambda *_: 1 / 0, add, "out", overwrite=True)

    assert parts("out") == (new if renames else old)
    count(overwrite=True)
    assert sorted(os.listdir("out")) == ["_SUCCESS", "part-00000"]


@pytest.mark.parametrize("lasting", [False, True])
def test_what_is_told_after_a_fault_at_any_step_of_a_commit_is_true(work, monkeypatch, lasting):
    def failing(call):
        def fail_in_turn(*args, **options):
            number = next(numbers) if "/out" in str(args[0]) or call is flush_to_drive else -1
            if number == target or (lasting and number > target):
                raise OSError(errno.EIO, "Input/output error")
            return call(*args, **options)

        return fail_in_turn

    def commit(folder, *args):
        for name in ("rename", "replace", "unlink", "rmdir"):
            faults.setattr(os, name, failing(getattr(os, name)))
        faults.setattr("mapreduce.storage.folder_commit.flush_path", failing(flush_path))
        faults.setattr("mapreduce.storage.folder.flush_to_drive", failing(flush_to_drive))
        return swap(folder, *args)

    swap, told = Folder.swap, set()
    old, new = [("old", "1")], [("x", "2"), ("y", "1")]
    for target in itertools.count():
        run(Items([("old", 1)]), as_pair, add, "out", partitions=3, overwrite=True)
        numbers = itertools.count()
        with monkeypatch.context() as faults:
            faults.setattr(Folder, "swap", commit)
            try:
                account = "".join(count(partitions=2, overwrite=True).notes)
            except JobFailed as error:
                account = str(error).splitlines()[-1]
        try:
            before = sorted(tuple(line.split("\t")) for _, line in run("out"))
        except JobFailed:
            before = None
        failure("data/in", lambda *_: 1 / 0, add, "out", overwrite=True)
        told.add(opening := " ".join(account.split()[:2]))
        assert (before, sorted(rows("out"))) in {
            "": [(new, new)],
            "The output": [(new, new)],  # is complete, but
            "The commit": [(old, new), (None, new)],  # is incomplete
            "Nothing was": [(old, old)],
            "It is": [(old, old)],  # not known
        }[opening]
        if next(numbers) <= target:
            break
    assert told >= {"The output", "The commit" if lasting else "Nothing was"}


def test_a_commit_whose_staged_part_is_lost_is_not_finished_with_the_old_one(work, monkeypatch):
    count()
    write("data/in/a", "y x y\n")
    with monkeypatch.context() as faults:
        faults.setattr(os, "replace", lambda *_: os.rmdir("data"))
        assert "is incomplete" in failure("data/in", words, add, "out")
    next(work.glob("out/_temporary/*/*-1")).unlink()
    assert "part-00000 of job" in failure("data/in", words, add, "out")
    assert not (work / "out/_SUCCESS").exists()


def test_of_two_jobs_that_write_one_folder_the_first_to_commit_wins(work, engine):
    def late(*record):
        until((work / "go").exists)
        return [("late", 1)]

    slow = submit(MapReduce("data/in", late, add, "out", partitions=2), cluster=engine)
    winner = count()
    (work / "go").touch()
    with pytest.raises(JobFailed, match=f"job {winner.id} has written out"):
        slow.wait()
    assert rows("out") == [("x", "2"), ("y", "1")] and sorted(os.listdir("out")) == ["_SUCCESS", "part-00000"]


def test_a_full_scratch_disk_is_named_with_its_setting_and_cleaned(work):
    program = """
        import resource
        from mapreduce import Items, MapReduce, Reducer, mapreduce
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        mapreduce(MapReduce(Items([0]), lambda *_: ((n, str(n) * 99) for n in range(9999)), Reducer(), "out"))
    """
    done = python(write("job.py", program), check=False, env={"MAPREDUCE_SCRATCH": str(work / "small")})
    assert f"scratch folder {work / 'small'}" in done.stderr and "MAPREDUCE_SCRATCH" in done.stderr
    assert "Traceback" not in done.stderr and os.listdir("small") == []
