"""Outputs as release 0.2.0 wrote them. Never make the archive again.

`jsonl` and `parquet` are tables by `day` and `shop`, with a row for each of three days and two shops.
"""

import json
import shutil
import subprocess
from datetime import date
from pathlib import Path

import pytest

from mapreduce import Items, JobFailed, formats, get_job
from mapreduce.storage.bucket_commit import BucketFolder
from tests.support.jobs import failure, run
from tests.support.places import Bucket, Mounted

pytest.importorskip("pyarrow", reason="needs the parquet extra")

KINDS = {"jsonl": formats.JsonLines, "parquet": formats.Parquet}


@pytest.fixture(autouse=True)
def released(work):
    subprocess.run(["tar", "xzf", Path(__file__).with_name("outputs-2.tar.gz")], check=True)


def rows(*days, n=None):
    return [{"n": n or day, "day": date(2026, 3, day), "shop": shop} for day in days for shop in ("007", "x")]


def read(source, kind=formats.Parquet):
    return [row for _, row in run(source, reader=kind())]


def write(rows, out, kind=formats.Parquet, by=("day", "shop"), **options):
    run(Items(rows), None, None, out, writer=kind(key=None, partition_by=by), **options)


@pytest.mark.parametrize("name", KINDS)
def test_a_table_is_read_and_checked_and_takes_a_day(place, name):
    place.load(name)
    kind = KINDS[name]
    assert read(place.url, kind) == rows(1, 2, 3)
    place.remove("day=2026-03-03")
    assert read(place.url, kind) == rows(1, 2)
    write(rows(1, 4, n=9), place.url, kind, overwrite="partitions")
    place.remove("day=2026-03-01")
    assert read(place.url, kind) == rows(2) + rows(4, n=9)
    place.put("day=2026-03-02/shop=x/part-00001", "stray")
    assert "part-00001 is not part of the output" in failure(place.url)


@pytest.mark.parametrize("name", KINDS)
def test_the_first_day_of_a_table_is_written_again_by_itself(place, name):
    place.load(name)
    day = [{"n": 9, "shop": shop} for shop in ("007", "x")]
    write(day, f"{place.url}/day=2026-03-01", KINDS[name], by="shop", overwrite=True)
    assert read(place.url, KINDS[name]) == rows(1, n=9) + rows(2, 3)


def test_a_table_that_is_given_a_day_by_itself_can_then_lose_its_first():
    write([{"n": 4, "shop": shop} for shop in ("007", "x")], "parquet/day=2026-03-04", by="shop")
    shutil.rmtree("parquet/day=2026-03-01")
    assert read("parquet") == rows(2, 3, 4)


def test_a_day_that_is_deleted_after_a_conversion_was_cut_short_stays_deleted(place, monkeypatch):
    def fail(*_, **__):
        raise OSError("cut short")

    if not isinstance(place, Bucket | Mounted):
        pytest.skip("only these place their markers by a listing")
    place.load("jsonl")
    with monkeypatch.context() as patch, pytest.raises(JobFailed, match="is incomplete"):
        patch.setattr(BucketFolder, "_mark", fail)
        write(rows(4), place.url, formats.JsonLines, overwrite="partitions")
    place.remove("day=2026-03-02")
    write(rows(5), place.url, formats.JsonLines, overwrite="partitions")
    assert read(place.url, formats.JsonLines) == rows(1, 3, 4, 5)


@pytest.mark.parametrize("name", KINDS)
def test_the_same_job_replaces_a_table_but_removes_no_day(name):
    with pytest.raises(JobFailed, match="that would remove 2 partitions"):
        write(rows(1, 2), name, KINDS[name])
    write(rows(1, 2, 3, n=9), name, KINDS[name])
    assert read(name, KINDS[name]) == rows(1, 2, 3, n=9)


def test_a_changed_part_of_a_table_is_noticed():
    Path("jsonl/day=2026-03-02/shop=x/part-00000.jsonl").write_text("{}\n")
    for source in ("jsonl", "jsonl/day=2026-03-02"):
        assert "has been changed" in failure(source)


def test_a_plain_output_is_replaced_and_its_job_is_in_the_history(home):
    shutil.copytree("home", home, dirs_exist_ok=True)
    jobs = json.loads(Path("jobs.json").read_text())
    assert [len(get_job(job).wait().files) for job in jobs.values()] == [6, 6, 1, 1]
    assert read("plain") == rows(1)
    write(rows(2), "plain", by=None)
    assert read("plain") == rows(2)


def test_a_swap_that_was_cut_short_is_finished():
    assert "a job is writing or replacing its parts" in failure("cut-short")
    write(rows(4), "cut-short", overwrite="partitions")
    assert read("cut-short") == rows(2, 3, 4)


def test_a_record_of_the_history_that_is_damaged_is_not_believed(home):
    shutil.copytree("home", home, dirs_exist_ok=True)
    job = json.loads(Path("jobs.json").read_text())["plain"]
    assert get_job(job).wait().stats["records_written"] == 2
    record = home / f"history/{job}.v3"
    record.write_bytes(record.read_bytes().replace(b'"records_written": 2', b'"records_written": 3'))
    with pytest.raises(JobFailed, match="There is no job"):
        get_job(job)
