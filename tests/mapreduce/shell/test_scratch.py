"""`br` and `fm map` with a scratch that is damaged or full."""

import errno
import os

from tests.support.disks import damage_when_read

LINES = [b"%06d\n" % number for number in range(20_000)]
SORTED, REVERSED = b"".join(LINES), b"".join(reversed(LINES))


def test_a_sort_whose_spill_is_damaged_gives_the_right_lines(fm, monkeypatch):
    damaged = damage_when_read(monkeypatch, "run-")
    assert fm("sort", "-S", "1M", stdin=REVERSED).out == SORTED
    assert damaged


def test_a_damaged_copy_of_stdin_is_not_sorted(fm, monkeypatch):
    damage_when_read(monkeypatch, "input-")
    ran = fm("sort", stdin=REVERSED, check=False)
    assert (ran.status, ran.out) == (1, b"")
    assert "Job failed reading its copy of stdin" in ran.err


def test_a_damaged_part_is_not_printed(fm, home, monkeypatch):
    damage_when_read(monkeypatch, "part-")
    ran = fm("sort", stdin=REVERSED, check=False)
    assert (ran.status, ran.out) == (1, b"")
    assert f"the file part-00000 in the scratch folder {home}/scratch is damaged" in ran.err


def test_printing_stops_before_a_later_part_that_is_damaged(fm, monkeypatch):
    damage_when_read(monkeypatch, "part-00002")
    ran = fm("sort", "--partitions", "4", stdin=REVERSED, check=False)
    assert ran.status == 1
    assert "the file part-00002 in the scratch folder" in ran.err
    assert 0 < len(ran.out) < len(SORTED)
    assert SORTED.startswith(ran.out)


def test_the_outputs_of_a_pipeline_are_collected_again_if_one_is_damaged(fm, work, monkeypatch):
    (work / "in").write_bytes(SORTED)
    damaged = damage_when_read(monkeypatch, "piece-")
    assert fm("map", "-i", "in", "cat").out == SORTED
    assert damaged


def test_a_command_that_finds_the_disk_full_names_the_scratch(fm, home):
    command = f"echo {os.strerror(errno.ENOSPC)} >&2; exit 1"
    ran = fm("sort", "-r", command, stdin=b"a\n", check=False)
    assert f"If it is the scratch folder {home}/scratch that is full, free some space" in ran.err
