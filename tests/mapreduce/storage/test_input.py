import bz2
import gzip
import lzma
import os
import sys
from pathlib import Path

import pytest

from mapreduce import JobFailed, Mapper, MapReduce, submit
from mapreduce.storage import local
from mapreduce.storage.client import StorageClient
from tests.support.jobs import add, failure, run, words
from tests.support.programs import parts, until, write

BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_and_their_numbers_are_the_same_for_every_split_size(work, end):
    content = BOM + end.join(["é", "b", "", "\ufeffc\u2028\x85\f"]).encode()
    write("in", content)
    for split_size in range(1, len(content) + 1):
        assert list(run("in", split_size=split_size)) == [
            (1, "é"),
            (2, "b"),
            (3, ""),
            (4, "\ufeffc\u2028\x85\f"),
        ]


def test_a_line_end_or_character_may_straddle_a_buffer(work):
    lines = ["é" * (n % 7) for n in range(120_000)]
    write("in", "\r\n".join(lines).encode() + b"\r\n")
    assert list(run("in", split_size=300_001)) == list(enumerate(lines, 1))


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
def test_every_member_of_a_compressed_file_is_read_and_a_cut_one_is_an_error(work, suffix, module):
    content = module.compress(BOM + b"a\n") + module.compress(b"b\n" + os.urandom(500).hex().encode())
    assert list(run(write(f"in{suffix}", content), split_size=5))[:2] == [(1, "a"), (2, "b")]
    assert f"cut{suffix}: it is cut short" in failure(write(f"cut{suffix}", content[:-30]))


@pytest.mark.parametrize(("encoding", "place"), [("cp1252", "in line 2"), ("utf-16", "in: it begins")])
def test_another_encoding_is_an_error_until_it_is_named(work, encoding, place):
    write("in", "plain\ncafé\n".encode(encoding))
    message = failure("in", split_size="1MB")
    assert place in message and "encoding=" in message
    assert list(run("in", encoding=encoding, split_size=3)) == [(1, "plain"), (2, "café")]


def test_errors_may_replace_bad_bytes(work):
    assert list(run(write("in", b"a\xff\n"), errors="replace")) == [(1, "a\ufffd")]


def test_a_folder_is_read_with_its_subfolders_but_not_hidden_files_or_markers(work, capsys):
    for name in ("a", "sub/__init__.py", "_SUCCESS", ".a.crc", "_temporary/x", os.fsdecode(b"caf\xe9")):
        write(f"in/{name}", f"{name.encode(errors='replace').decode()}\n")
    (work / "in/sub/loop").symlink_to(work / "in")
    assert [line for _, line in run("in")] == ["a", "caf?", "sub/__init__.py"]
    assert "skipped 3 hidden or marker files" in capsys.readouterr().err
    assert [line for _, line in run("in/*")][:2] == ["a", "caf?"]
    assert [line for _, line in run(["in/_SUCCESS", "in/.a.crc"])] == [".a.crc", "_SUCCESS"]


@pytest.mark.parametrize(
    ("pattern", "read", "skipped"),
    [
        ("in/*.txt", 1, 1),
        ("in/*", 3, 3),
        ("in/**", 3, 3),
        ("in/**/*.txt", 2, 3),
        ("in/*/b.txt", 1, 1),
        ("**", 3, 3),
    ],
)
def test_what_a_wildcard_passes_over_is_counted_once(work, pattern, read, skipped):
    for name in ("a.txt", "a.log", ".a.txt", "sub/b.txt", "sub/.b.txt", ".git/b.txt", ".git/c.txt"):
        write(f"in/{name}", "x")
    stats = run(pattern).stats
    assert (stats["input_files"], stats["skipped_files"]) == (read, skipped)


def test_a_pattern_that_matches_only_hidden_files_is_an_error(work):
    write("in/.a", "a"), write("in/_SUCCESS", "")
    assert "only hidden or marker files" in failure("in/*")


@pytest.mark.parametrize(
    ("pattern", "mode"), [("in/*/a", 0), ("in/*/*", 0), ("in/**/a", 0), ("in/*/*/a", 0o444), ("in/*/b/*", 0)]
)
def test_a_wildcard_does_not_pass_over_a_folder_that_it_cannot_read(work, pattern, mode):
    write("in/open/a", "a"), write("in/shut/a", "a"), write("in/shut/b/a", "a")
    work.chmod(0o755), (work / "in/shut").chmod(mode)
    user = os.geteuid()
    os.seteuid(user or 65534)  # root can read anything
    try:
        with pytest.raises(JobFailed, match=r"in/shut.*Permission denied"):
            local.list_files(pattern, StorageClient("job", Path, None))
    finally:
        os.seteuid(user)
        (work / "in/shut").chmod(0o700)


class Paths(Mapper):
    def map(self, *_):
        return [(self.context.path, None)]


@pytest.mark.parametrize("source", ["in", "in/*", "in/**/*.txt", ["in/current.txt", "in/latest", "in/real"]])
def test_a_file_that_links_lead_to_is_read_once_by_its_own_name(work, source):
    write("in/real/march.txt", "a")
    for link, target in {
        "current.txt": "real/march.txt",
        "latest": "real",
        "real/up": "..",
        "here": ".",
    }.items():
        (work / "in" / link).symlink_to(target)
    assert list(run(source, Paths())) == [("in/real/march.txt", None)]


def test_hard_links_and_links_to_a_file_outside_the_input_are_separate_files(work):
    write("in/a", "same"), write("objects/1", "same")
    (work / "in/b").hardlink_to("in/a")
    for name in "cd":
        (work / "in" / name).symlink_to("../objects/1")
    assert [path for path, _ in run("in", Paths())] == ["in/a", "in/b", "in/c", "in/d"]


@pytest.mark.parametrize("given", ["lists", "lists/*"])
def test_a_side_file_goes_by_its_own_name_and_those_of_its_links(work, given):
    class Reading(Mapper):
        def map(self, *_):
            return [(name, self.context.file(name).read_text()) for name in ("stop", "stop-2")]

    write("lists/stop-2", "a")
    (work / "lists/stop").symlink_to("stop-2")
    assert dict(run(write("in", "x"), Reading(), files=[given])) == {"stop": "a", "stop-2": "a"}


def test_a_pattern_that_matches_nothing_is_an_error_and_a_name_is_not_a_pattern(work):
    write("a[1].txt", "brackets\n"), write("a1.txt", "plain\n")
    assert "*.csv: nothing matches" in failure(["*.txt", "*.csv"])
    assert list(run("a[1].txt")) == [(1, "brackets")]
    assert len(list(run(["*.txt", "a1.txt", "./a1.txt"]))) == 2


def test_what_is_not_a_regular_file_is_refused(work):
    os.mkfifo("pipe")
    assert "not a regular file" in failure("pipe")


def test_empty_input_and_empty_parts_give_output_that_a_next_job_reads(work):
    write("in/empty", "")
    (work / "nothing").mkdir()
    for source in ("in", "nothing"):
        for reducer in (add, None):
            run(source, words, reducer, "out", overwrite=True)
            assert parts("out") == {"part-00000": b""}
    run(write("one", "k\n"), words, add, "eight", partitions=8)
    assert len(parts("eight")) == 8 and list(run(["eight", "out"])) == [(1, "k\t1")]


def test_many_tiny_files_share_few_tasks(work):
    for n in range(3000):
        write(f"in/{n}", "a\n")
    result = run("in", words, add)
    assert dict(result) == {"a": 3000} and result.stats["map_tasks"] <= 5


def run_while(change, work, engine):
    class Waiting(Mapper):
        def setup(self):
            (work / "begun").touch()
            until((work / "changed").exists)

    job = submit(MapReduce(write("in", "one\ntw"), Waiting(), split_size="1MB"), cluster=engine)
    until((work / "begun").exists)
    change(work / "in")
    (work / "changed").touch()
    return list(job.wait())


def test_a_file_that_grows_is_read_to_the_end_of_the_line_that_it_had(work, engine):
    def append(path):
        with path.open("a") as file:
            file.write("o\nthree\n")

    assert run_while(append, work, engine) == [(1, "one"), (2, "two")]


@pytest.mark.parametrize("content", ["ONE\nTW", "1\n", "another and longer\n"])
def test_a_file_that_is_rewritten_is_an_error(work, content):
    with pytest.raises(JobFailed, match="in was changed while the job ran"):
        run_while(lambda path: path.write_text(content), work, "inline")


def test_a_line_past_the_limit_is_an_error(work):
    with open("huge", "wb") as file:
        file.truncate(70 << 20)
    assert "huge: line 1 is longer than the limit of 64 MB" in failure("huge")


def test_a_pattern_that_asks_for_hidden_files_gets_them(work):
    write("logs/.history1", "a"), write("logs/.other", "b"), write("logs/_SUCCESS", "c")
    assert list(run("logs/.history*")) == [(1, "a")]


def test_a_folder_whose_commit_was_cut_short_is_no_input(work):
    write("half/part-00000", "a"), write("half/_temporary/0a1b/commit.json", "{}")
    for source in ("half", "half/part-*"):
        assert "replacing its parts" in failure(source)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_file_that_hides_its_size_is_not_taken_for_empty():
    assert "does not tell its size" in failure("/proc/version")
