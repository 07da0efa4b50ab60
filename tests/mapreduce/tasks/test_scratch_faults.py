"""What docs/reference/failure.md promises when the scratch is damaged or full."""

import os
import re
import resource
import tarfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from mapreduce import Items, Mapper, MapReduce, mapreduce
from mapreduce.formats import Csv, Parquet, Reader
from mapreduce.reducers import Distinct
from tests.support.disks import DAMAGES, damage_when_read, flip_a_bit
from tests.support.jobs import add, failure, run
from tests.support.programs import write

COUNT = 8000
SPILLING = {"memory": "100kB", "partitions": 1}
REMEDY = "Free some space, or choose another with MAPREDUCE_SCRATCH"


def many_keys(*_):
    return ((number, number) for number in range(COUNT))


def one_key(*_):
    return (("all", number) for number in range(COUNT))


def reruns(result):
    return [note for note in result.notes if "ran again" in note]


def damage_once(work, pattern, damage):
    """For the user's code to call, so that the damage comes while its task is running."""
    if not (work / "damaged").exists() and (paths := list(work.glob(f"scratch/*/job-*/*.scratch/{pattern}"))):
        (work / "damaged").touch()
        DAMAGES[damage](paths[0])


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_task_whose_spill_is_damaged_runs_again(work, damage):
    def sort_key(key):
        if key == COUNT // 2:
            damage_once(work, "run-*", damage)
        return key

    job = MapReduce(Items([0]), many_keys, add, sort_key=sort_key, **SPILLING)
    result = mapreduce(job, cluster="inline", scratch="scratch")
    assert list(result) == list(many_keys())
    assert len(reruns(result)) == 1


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_no_handler_of_the_users_can_hide_a_damaged_page(work, engine, caught, request):
    on_cluster = engine not in ("inline", "local")
    home = (
        request.getfixturevalue("shared_cluster").home if on_cluster else Path(os.environ["MAPREDUCE_HOME"])
    )

    def careless(_, values):
        if not (work / "damaged").exists():
            (work / "damaged").touch()
            for path in home.glob("scratch/*/job-*/*.scratch/pages-*"):
                os.truncate(path, path.stat().st_size // 2)
        try:
            return sum(values)
        except caught:
            return -1

    job = MapReduce(Items([0]), one_key, careless, skip_bad_records=10, **SPILLING)
    result = mapreduce(job, cluster=engine)
    assert (list(result), result.stats["skipped_records"]) == ([("all", sum(range(COUNT)))], 0)
    (note,) = reruns(result)
    assert re.search(f"the file pages-.* in the scratch folder {home}/scratch is cut short", note)


def test_a_disk_that_always_damages_spills_fails_the_job_and_is_named(work, home, monkeypatch):
    damage_when_read(monkeypatch, "run-", times=1000)
    message = failure(Items([0]), many_keys, add, **SPILLING)
    assert re.search(f"after 4 tries: the file run-.* {home}/scratch is damaged. Check that disk", message)


def test_the_sort_of_a_built_in_reducer_is_checked(work, monkeypatch):
    job = MapReduce(Items([0]), one_key, Distinct(), memory="1MB", partitions=1)
    damaged = damage_when_read(monkeypatch, "run-")
    result = mapreduce(job, cluster="inline")
    assert (list(result), len(damaged), len(reruns(result))) == ([("all", COUNT)], 1, 1)


def test_the_sort_by_partition_folder_is_checked(work, monkeypatch):
    def rows(*_):
        return ((None, {"odd": number % 2, "number": number}) for number in range(COUNT))

    damage_when_read(monkeypatch, "run-")
    result = run(
        Items([0]), rows, output_folder="out", writer=Csv(key=None, partition_by=["odd"]), memory="100kB"
    )
    found = [Path(file).read_text().split()[1:] for file in result.files]
    assert found == [list(map(str, range(odd, COUNT, 2))) for odd in (0, 1)]
    assert reruns(result)


@pytest.mark.parametrize("kind", ["rows-", "part-"])
def test_parquets_held_rows_and_rewritten_parts_are_checked(work, monkeypatch, kind):
    parquet = pytest.importorskip("pyarrow.parquet", reason="comes with the parquet extra")
    monkeypatch.setattr("mapreduce.formats.parquet.writing.BATCH_BYTES", 100)
    damage_when_read(monkeypatch, kind)
    # The parts' types differ, so the commit rewrites the one that has integers.
    result = run(Items([1, 2.5]), output_folder="out", writer=Parquet(), split_size=1, partitions=2)
    assert parquet.read_table("out")["value"].to_pylist() == [1.0, 2.5]
    assert reruns(result)


def test_a_damaged_copy_of_an_archives_member_is_no_bad_record(work, monkeypatch):
    class Careless(Reader):
        def read(self, stream, path):
            with suppress(BaseException):
                yield from enumerate(stream)

    lines = [b"%09d\n" % number for number in range(COUNT)]
    with tarfile.open("in.tar", "w") as archive:
        archive.add(write("member", b"".join(lines)))
    monkeypatch.setattr("mapreduce.formats.streams.source.SPOOL_BYTES", 100)
    damage_when_read(monkeypatch, "input-")
    result = run("in.tar", reader=Careless(), skip_bad_records=COUNT)
    assert (list(result), result.stats["skipped_records"]) == (list(enumerate(lines)), 0)
    assert reruns(result)


def test_a_block_that_is_damaged_while_it_is_being_read_is_made_again(work):
    def wide(*_):
        return ((number, f"{number:0100}") for number in range(COUNT))

    def damaging(key, value):
        if not (work / "damaged").exists():
            (work / "damaged").touch()
            flip_a_bit(max(work.glob("scratch/*/job-*/*[0-9]"), key=os.path.getsize))
        yield key, value

    first = MapReduce(Items([0]), wide, memory="100kB")
    result = mapreduce(MapReduce(first, damaging), cluster="inline", scratch="scratch", fuse=False)
    assert list(result) == list(wide())
    assert (work / "damaged").exists()


def test_no_handler_of_the_users_can_hide_a_damaged_side_input(work):
    class Careless(Mapper):
        def map(self, key, _):
            if not (work / "damaged").exists():
                (work / "damaged").touch()
                flip_a_bit(max(work.glob("scratch/*/job-*/*[0-9]"), key=os.path.getsize))
            with suppress(BaseException):
                yield key, sum(self.context.side("numbers").values())

    job = MapReduce(Items([0]), Careless(), side={"numbers": MapReduce(Items([0]), many_keys)})
    assert list(mapreduce(job, cluster="inline", scratch="scratch")) == [(1, sum(range(COUNT)))]


def test_a_task_runs_again_if_its_unfinished_blocks_are_deleted(work):
    def deleting(key, value):
        damage_once(work, "blocks", "missing")
        yield key, value

    result = mapreduce(
        MapReduce(Items("a"), deleting, lambda _, v: v[0]), cluster="inline", scratch="scratch"
    )
    assert (list(result), len(reruns(result))) == ([(1, "a")], 1)


def test_damaged_items_fail_the_job_and_are_no_bad_records(work, monkeypatch):
    damage_when_read(monkeypatch, "items-")
    message = failure(Items(range(COUNT)), skip_bad_records=COUNT)
    assert re.match(r"Job failed reading its copy of the items: the file items-0 in .* is damaged", message)


def fill_the_disk():
    """From now on this process can write only small files."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


@contextmanager
def room_restored():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def assert_names_the_folder_and_the_remedy(message, home):
    assert re.search(f"the scratch folder {home}/scratch( on worker local)? is full .*{REMEDY}", message)
    assert ".py" not in message


def test_a_scratch_that_fills_during_a_reducers_spill_is_named_with_the_remedy(work, home):
    def sort_key(key):
        fill_the_disk()
        return key

    message = failure(
        Items([0]), many_keys, add, "out", sort_key=sort_key, cluster="local", partitions=1, memory="2MB"
    )
    assert_names_the_folder_and_the_remedy(message, home)


def test_no_handler_of_the_users_can_hide_a_full_scratch(work, home):
    def careless(_, values):
        fill_the_disk()
        with suppress(BaseException):
            for index in range(len(values)):
                values[index] = 0
        return 0

    message = failure(Items([0]), one_key, careless, "out", cluster="local", **SPILLING)
    assert_names_the_folder_and_the_remedy(message, home)


def test_a_scratch_with_no_room_for_the_result_is_named_with_the_remedy(work, home):
    def filling(*_):
        fill_the_disk()
        return many_keys()

    assert_names_the_folder_and_the_remedy(failure(Items([0]), filling, cluster="local"), home)


def test_a_scratch_with_no_room_for_the_items_is_named_with_the_remedy(work, home):
    def items():
        fill_the_disk()
        yield from range(COUNT)

    with room_restored():
        message = failure(Items(items()))
    assert_names_the_folder_and_the_remedy(message, home)
