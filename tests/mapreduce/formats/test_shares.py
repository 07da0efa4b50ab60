import random

import pytest

from mapreduce import Mapper
from mapreduce.engines.local import LocalEngine
from mapreduce.formats import Csv, JsonLines, Lines
from mapreduce.formats.streams.compression import EXTENSIONS
from tests.support.jobs import failure, run
from tests.support.programs import write
from tests.support.reading import compressed


@pytest.fixture(autouse=True)
def three_slots_and_small_shares(monkeypatch):
    monkeypatch.setattr(LocalEngine, "slots", lambda _: 3)
    monkeypatch.setattr("mapreduce.planning.splits.MIN_EVENED_BYTES", 1000)


def text(row, bad=b"\xff\n"):
    rng = random.Random(0)
    return b"".join(
        bad if n % 400 == 399 else row % (n, rng.randbytes(40).hex().encode()) for n in range(2000)
    )


@pytest.mark.parametrize(
    ("kind", "reader", "content"),
    [
        ("gzip", Lines(), text(b"%d %s\r\n")),
        ("xz", Lines(record_start=r"\d"), text(b"%d\n %s\n")),
        ("bz2", JsonLines(), text(b'[%d, "%s"]\n', bad=b"{\n")),
        ("zstd", Csv(), b"a,b\n" + text(b'%d,"x\n%s"\n', bad=b"a,b\n1,2,3\n")),
    ],
    ids=["lines", "records", "json", "csv"],
)
@pytest.mark.parametrize("estimate", [None, 0, 10**9])
def test_a_shared_file_gives_what_one_task_would(work, monkeypatch, kind, reader, content, estimate):
    if estimate is not None:
        monkeypatch.setattr("mapreduce.tasks.feeds.line_numbers.estimate_plain_bytes", lambda _: estimate)
    name = write(f"in{EXTENSIONS[kind]}", compressed(content, kind))
    alone, shared = (run(name, reader=reader, skip_bad_records=5, split_size=size) for size in ("1GB", None))
    assert (alone.stats["map_tasks"], shared.stats["map_tasks"]) == (1, 3)
    assert (list(shared), shared.notes) == (list(alone), alone.notes)
    for stat in ("records_read", "input_bytes", "repeated_headers"):
        assert shared.stats[stat] == alone.stats[stat]
    assert shared.stats["skipped_records"] == 5


def test_each_task_maps_about_its_share(work):
    class Counting(Mapper):
        records = 0

        def map(self, key, value):
            self.records += 1

        def teardown(self):
            yield "records", self.records

    name = write("in.gz", compressed(text(b"%d %s\n", bad=b"\n") * 5, "gzip"))
    assert [records for _, records in run(name, Counting())] == pytest.approx([3333] * 3, rel=0.15)


def test_damage_at_the_end_of_a_shared_file_fails_the_job(work):
    content = compressed(text(b"%d %s\n", bad=b"\n"), "gzip")
    assert "damaged" in failure(write("in.gz", content[:-8] + bytes(4) + content[-4:]))


def test_files_that_fill_the_slots_are_not_shared(work):
    names = [write(f"{name}.gz", compressed(text(b"%d %s\n", bad=b"\n"), "gzip")) for name in "abc"]
    assert run(names).stats["map_tasks"] == 3
