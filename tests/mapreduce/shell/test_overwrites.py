"""A job whose runs would overwrite one another's file fails."""

import os
import sys
from pathlib import Path

import pytest

from mapreduce.commands.overwrites import paths_in
from tests.support.programs import write

LINES = "".join(f"{number:04}\n" for number in range(300))


@pytest.fixture(autouse=True)
def _input(work, monkeypatch):
    write("in", LINES)
    monkeypatch.setenv("TARGET", str(work / "all"))


def br(fm, reducer, partitions=3, **options):
    return fm("sort", "-i", "in", "--partitions", partitions, "-r", reducer, check=False, **options)


@pytest.mark.parametrize(
    "reducer",
    [
        "cat > PATH",
        "tee PATH",
        "sort -o PATH",
        "dd of=PATH",
        "gzip > 'PATH of it'",
        'cat > "$TARGET"',
        "awk '{n++} END {print n > \"PATH\"}'",
        "cat > new; mv new PATH",
        "sh script.sh",
    ],
)
def test_br_refuses_a_reducer_that_overwrites_one_file(fm, work, reducer):
    write("script.sh", f"out={work}/all\nlines=$(cat)\necho $lines > $out\n")
    ran = br(fm, reducer.replace("PATH", str(work / "all")))
    assert ran.status == 1 and not ran.out
    assert f"overwritten {work}/all" in ran.err and "--partitions 1" in ran.err


def test_runs_on_different_workers_are_refused_too(fm, work, engine):
    assert f"overwritten {work}/all, and so may" in br(fm, f"cat > {work}/all", 2, cluster=engine).err


@pytest.mark.parametrize("old", ["", "old\n", LINES * 2], ids=["empty", "shorter", "longer"])
@pytest.mark.parametrize("reducer", ["cat >", "tee"])
def test_a_file_that_was_there_before_makes_no_difference(fm, work, reducer, old):
    write("all", old)
    ran = br(fm, f"{reducer} {work}/all")
    assert ran.status == 1 and f"{work}/all" in ran.err
    assert br(fm, f"{reducer} {work}/all", 1).status == 0 and Path("all").read_text() == LINES


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which files a process has open")
def test_a_file_whose_name_is_computed_is_seen_while_it_is_open(fm, work):
    write("in", "".join(f"{number:099}\n" for number in range(16_000)))
    assert f"overwritten {work}/all" in br(fm, f"cd {work} && cat | tee all", 2).err
    assert br(fm, f"cd {work} && tee -a log | cat > part-$BR_PARTITION", 2).status == 0


@pytest.mark.parametrize(
    "reducer",
    [
        "cd WORK && cat > all",
        "lines=$(cat); cd WORK; echo $lines > all",
        "awk -v d=WORK '{n++} END {print n > d \"/all\"}'",
    ],
)
def test_br_refuses_several_runs_that_print_nothing_and_may_have_written_a_file(fm, work, reducer):
    ran = br(fm, reducer.replace("WORK", str(work)))
    assert ran.status == 1 and "ran 3 times and printed nothing" in ran.err
    assert br(fm, reducer.replace("WORK", str(work)), 1).status == 0


@pytest.mark.parametrize("reducer", ["grep zzz", "uniq -c | awk '$1 > 1'", "cat > /dev/null", "sh none.sh"])
def test_a_filter_may_find_nothing(fm, reducer):
    if "none.sh" in reducer and sys.platform != "linux":
        pytest.skip("only Linux tells how much a process has written")
    write("none.sh", "while read -r line; do :; done")
    assert br(fm, reducer)[:2] == (0, b"")


def test_files_of_their_own_logs_and_devices_are_allowed(fm, work):
    write("other", "begun\n")
    logs = f"echo . >> {work}/log; echo . | tee -a {work}/other /dev/stderr > /dev/null"
    assert br(fm, f"{logs}; cat > {work}/part-$BR_PARTITION").status == 0
    assert "".join(Path(f"part-{number}").read_text() for number in range(3)) == LINES
    assert Path("log").read_text() == ".\n" * 3


@pytest.mark.parametrize(
    "script",
    [
        'LOG=PATH\nwc -l >> "$LOG"',
        "LOG='PATH'; wc -l | tee -a ${LOG}",
        "wc -l | tee -a PATH",
        "# PATH\nwc -l >> PATH",
    ],
)
def test_runs_may_append_to_a_log_that_is_not_there_yet(fm, work, script):
    assert not paths_in(script.replace("PATH", "/var/log/x")) & {"/var/log/x"}
    write("script.sh", script.replace("PATH", str(work / "log")) + "\necho done")
    assert br(fm, "sh script.sh").status == 0
    assert sum(map(int, Path("log").read_text().split())) == 300


@pytest.mark.parametrize("script", ["F=/x; : > $F; cat >> $F", "export F=/x; cat >> $F; other", "F=/x other"])
def test_a_variable_with_any_other_use_is_watched(script):
    assert "/x" in paths_in(script)


def test_runs_may_share_a_file_that_the_user_says_they_can(fm, work, monkeypatch):
    reducer = f"wc -l | dd of={work}/all conv=notrunc status=none; echo done"
    assert "MAPREDUCE_SHARED_FILES" in br(fm, reducer).err
    monkeypatch.setenv("MAPREDUCE_SHARED_FILES", "other:all")
    assert br(fm, reducer).status == 0


def test_a_refused_job_is_refused_again_when_it_is_resumed_or_cached(fm, work, monkeypatch):
    monkeypatch.setenv("MAPREDUCE_RESUME", "1")
    write("files/a", "a\n"), write("files/b", "b\n")
    for _ in range(2):
        assert f"overwritten {work}/all" in br(fm, f"cd {work}; cat > {work}/all; echo done", 2).err
        os.remove("all")
        assert fm("map", "--cache", "-i", "./files", f"cat >{work}/all", check=False).status == 1
        os.remove("all")


def test_a_filter_with_a_temporary_file_may_find_nothing_in_some_partitions(fm):
    ran = br(fm, "cat > tmp; awk '$1 == 77' tmp")
    assert ran[:2] == (0, b"0077\n") and ran.err.count("working folder") == 1


def test_br_tells_of_a_file_that_is_left_in_the_working_folder(fm):
    ran = br(fm, "cat > all")
    assert ran.status == 1 and "wrote all in its own working folder" in ran.err
    ran = br(fm, "tee all")
    assert ran.out.decode() == LINES and "wrote all in its own working folder" in ran.err
    assert "working folder" not in br(fm, "cat > $TMPDIR/all").err


def test_a_write_to_the_copy_of_a_file_that_the_worker_cannot_see_is_refused(fm, work, monkeypatch):
    write("all", "old\n")
    monkeypatch.setattr("mapreduce.commands.workplace.local.is_here", lambda file: False)
    ran = br(fm, f"tee {work}/all", 1)
    assert "had only a copy" in ran.err and "use -o" in ran.err


def test_fm_map_refuses_it_unless_the_command_runs_once(fm, work):
    write("files/a", "a\n"), write("files/b", "b\n")
    assert f"overwritten {work}/all" in fm("map", "-i", "./files", f"cat >{work}/all", check=False).err
    fm("map", "-i", "./files", f"cat > cat >{work}/all")
    assert Path("all").read_text() == "a\nb\n"


def test_streaming_refuses_it(fm, work):
    write("files/a", "a\n"), write("files/b", "b\n")
    ran = fm("streaming", "-input", "files", "-output", "out", "-mapper", f"tee {work}/all", check=False)
    assert f"overwritten {work}/all" in ran.err and not Path("out").exists()
