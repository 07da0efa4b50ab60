"""The maps before a step with `needs` run in helpers of its tasks, and that does not show in the result."""

import json
import os
import random
import signal
import time
from operator import itemgetter
from pathlib import Path

import pytest

import mapreduce as mr
from mapreduce import BatchMapper, Items, JobFailed, Mapper, MapReduce
from mapreduce.formats import Csv
from tests.support.programs import until, write

NEEDS = {"needs": {"model": 1}}
LOCAL = {"cluster": "local", "quiet": True}


@pytest.fixture(autouse=True)
def model_resource(work, monkeypatch):
    monkeypatch.setenv("MAPREDUCE_RESOURCES", "model=1")


def run(ds, **options):
    return mr.mapreduce(MapReduce(ds), **LOCAL | options)


def listed(ds, **options):
    return [record for _, record in run(ds, **options)]


def has_helpers(ds):
    return "fed by helpers" in ds.explain()


class WithBatch:
    """Gives each record with the size of its batch."""

    def __init__(self):
        mr.context().count("loads")

    def __call__(self, records):
        return [(record, len(records)) for record in records]


def test_records_batches_and_counters_are_as_without_helpers(cluster):
    def words(line):
        mr.context().count("lines")
        return line.split()

    for name in "ab":
        write(f"in/{name}", "".join(f"{name}{n} " * (n % 3) + "\n" for n in range(200)))
    ds = mr.read_text("in").flat_map(words, split_size="1MB").map(str.upper)
    ds = ds.map_batches(WithBatch, 64, **NEEDS)
    assert has_helpers(ds)
    expected = [f"{name}{n}" for name in "AB" for n in range(200) for _ in range(n % 3)]
    cluster.up(slots=3)
    for options in {}, {"slots": 1}, {"cluster": "inline"}, {"cluster": cluster.token}:
        result = run(ds, **options)
        assert [record for _, record in result] == list(zip(expected, [64] * 384 + [14] * 14, strict=True))
        assert result.counters == {"lines": 400, "loads": 1}
        assert (result.stats["records_read"], result.stats["input_bytes"]) == (400, size_of("in"))


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).iterdir())


def test_the_model_runs_in_another_process_before_decoding_ends_and_nothing_is_stored_between():
    for number in range(30):
        write(f"in/{number:02}", str(number))

    def decode(file):
        if file["data"] == b"29":
            until(Path("began").exists)
        return int(file["data"]), os.getpid(), b"x" * 100_000

    def model(decoded):
        Path("began").touch()
        return [(number, pid != os.getpid()) for number, pid, _ in decoded]

    result = run(mr.read_files("in").map(decode, split_size="1MB").map_batches(model, 4, **NEEDS))
    assert [record for _, record in result] == [(number, True) for number in range(30)]
    assert result.stats["block_bytes"] < 100_000


def test_arrays_arrive_whole_and_a_batch_that_is_run_again_gets_them_unchanged():
    numpy = pytest.importorskip("numpy")
    buffer = numpy.zeros((100, 101))

    def decode(number):
        numpy.copyto(buffer, number)
        fixed = numpy.frombuffer(buffer.tobytes())
        return {
            "whole": buffer,
            "fixed": fixed,
            "turned": buffer.T,
            "strided": buffer[::2],
            "small": buffer[0],
        }

    def model(rows):
        for row in rows:
            row["whole"] += 1
            row["fixed"] += 1
        return [
            [int(array.mean()) for array in row.values()] for row in rows if 1 // int(row["small"][0] - 3) < 9
        ]

    ds = mr.from_items(range(9)).map(decode, split_size="1MB")
    ds = ds.map_batches(model, 4, skip_bad_records=1, **NEEDS)
    assert has_helpers(ds)
    assert listed(ds) == [[n + 1, n + 1, n, n, n] for n in range(9) if n != 3]


def test_the_first_bad_record_is_named_whichever_helper_has_it():
    write("in.txt", "1\n" * 5 + "x\n" + "1\n" * 3 + "y\n" * 50)
    ds = mr.read_text("in.txt").map(lambda line: int(line), split_size="1MB").map_batches(list, **NEEDS)
    with pytest.raises(JobFailed, match=r'at in.txt line 6: "x"(.|\n)*ValueError') as caught:
        run(ds)
    assert caught.value.line == 6


def test_each_step_keeps_its_own_bad_records_in_order():
    write(
        "in.csv",
        "n\n" + "".join({7: "x\n", 2: "y\n", 5: "5,5\n", 11: "z\n"}.get(n, f"{n}\n") for n in range(20)),
    )
    options = {"reader": Csv(delimiter=","), "split_size": "1MB", "bad_records": "failed"}
    ds = mr.from_step(MapReduce("in.csv", lambda _, row: [(None, int(row["n"]))], **options)).map(
        itemgetter(1)
    )
    ds = ds.map_batches(lambda ns: [n for n in ns if 1 / (n - 9)], bad_records="failed", **NEEDS)
    assert has_helpers(ds)
    kept = {}
    for slots in 1, 2:
        assert listed(ds, slots=slots) == [n for n in range(20) if n not in (2, 5, 7, 9, 11)]
        kept[slots] = Path("failed/part-00000.jsonl").read_text()
    assert kept[1] == kept[2]
    records = [json.loads(line)["record"] for line in kept[2].splitlines()]
    assert records == [{"n": "y"}, "5,5", {"n": "x"}, {"n": "z"}, 9]


def test_the_limit_on_bad_records_counts_all_helpers():
    def inverses(limit):
        ds = mr.from_items([0, 1, 1, 1] * 4).map(lambda n: 1 // n, split_size="1MB", skip_bad_records=limit)
        return listed(ds.map_batches(list, 2, **NEEDS))

    assert inverses(4) == [1] * 12
    with pytest.raises(JobFailed, match="skip_bad_records=3"):
        inverses(3)


def test_a_record_that_kills_its_helper_is_skipped():
    def decode(number):
        return os.kill(os.getpid(), signal.SIGKILL) if number == 6 else number

    ds = mr.from_items(range(12)).map(decode, split_size="1MB", skip_bad_records=1)
    assert listed(ds.map_batches(list, 2, **NEEDS)) == [n for n in range(12) if n != 6]


def test_random_numbers_do_not_depend_on_the_number_of_helpers():
    class Augment(Mapper):
        def setup(self):
            random.seed(5)

        def map(self, key, value):
            if value == 30 and Path("crash").exists():
                Path("crash").unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            yield None, random.random()

    def augmented(**options):
        random.seed(5)
        ds = mr.from_step(MapReduce(Items(range(40)), Augment(), split_size="1MB"))
        return listed(ds.map_batches(lambda ns: [(n, random.random()) for n in ns], 8, **NEEDS), **options)

    found = augmented()
    assert len({number for pair in found for number in pair}) == 80
    assert augmented(slots=1) == found
    Path("crash").touch()  # The next attempt then has no helpers.
    assert augmented() == found


def test_a_resumed_task_is_run_again_if_a_file_that_its_helpers_read_has_changed():
    def decode(_, line):
        return [(line + Path("suffix").read_text(), None)]

    class Model(BatchMapper):
        def map_batch(self, keys, values):
            if keys[0].startswith("broken"):
                raise ValueError
            return zip(keys, values, strict=True)

    write("in/a", "a\n")
    step = MapReduce(MapReduce("in", decode, split_size=2), Model(), None, "out", **NEEDS)
    for suffix, reused in ("1", 1), ("2", 0):
        write("suffix", "1")
        write("in/b", "broken\n")
        with pytest.raises(JobFailed):
            mr.mapreduce(step, **LOCAL)
        write("in/b", "b\n")
        if suffix != "1":
            write("suffix", suffix)
        result = mr.mapreduce(step, resume=True, **LOCAL)
        assert "".join(Path(part).read_text() for part in result.files).split() == [
            "a" + suffix,
            "b" + suffix,
        ]
        assert result.stats["map_tasks_reused"] == reused


def test_steps_that_could_notice_get_no_helpers():
    def saving(number):
        Path(str(number)).write_text("x")
        return number

    class Remembering:
        def __call__(self, number):
            return number - self._first(number)

        def _first(self, number):
            self.first = getattr(self, "first", number)
            return self.first

    seen = set()
    numbers = mr.from_items(range(9))
    unseen = numbers.filter(lambda number: number not in seen and not seen.add(number))
    for ds in (
        numbers.map(saving),
        numbers.map(Remembering),
        unseen,
        numbers.map_batches(list),
        numbers.distinct(),
    ):
        assert not has_helpers(ds.map_batches(list, **NEEDS))
    assert "helpers" not in mr.explain(MapReduce(numbers.map(str), **NEEDS), fuse=False)


def test_a_limit_and_a_run_of_bad_records_count_for_the_task_and_not_for_each_helper():
    ds = mr.from_items([1] * 3 + [0] * 300).map(lambda n: 1 // n, split_size="1MB", bad_records="failed")
    assert listed(ds.map_batches(list, 32, **NEEDS)) == [1] * 3
    ds = mr.from_items(range(99)).map(lambda n: n + 1).map_batches(list, 32, **NEEDS)
    assert listed(ds, limit=10) == list(range(1, 11))


def test_helpers_wait_while_the_model_is_busy():
    numpy = pytest.importorskip("numpy")

    def decode(number):
        Path(f"decoded-{number}").touch()
        return numpy.zeros(1 << 20, "uint8")

    def model(arrays):
        until(Path("decoded-7").exists)
        time.sleep(0.1 * (not Path("first").exists()))  # in which helpers that did not wait would finish
        Path("first").touch()
        return [len(list(Path().glob("decoded-*")))]

    ds = mr.from_items(range(100)).map(decode, split_size="1MB").map_batches(model, 4, memory="32MB", **NEEDS)
    assert listed(ds)[0] <= 4 + 16 + 2 * 4
