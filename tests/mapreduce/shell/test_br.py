import gzip
import os
import random
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framework.executor.spills import Spills
from mapreduce import mapreduce
from mapreduce.cli.commands import sort as sort_command
from mapreduce.core.native import Writer
from mapreduce.core.sorter import FAN_IN, Sorter
from mapreduce.shell import sort_job
from mapreduce.shell.order import SortOrder
from mapreduce.shell.printout import Printout
from mapreduce.shell.sort_job import SortJob
from tests.support.programs import command, until, write

needs_gnu_sort = pytest.mark.skipif(
    b"GNU" not in subprocess.run(["sort", "--version"], capture_output=True).stdout,
    reason="sort is not GNU sort",
)


@pytest.fixture(autouse=True)
def never_the_hosts_of_this_machine(home, monkeypatch):
    """A named cluster comes before /etc/br.hosts."""
    monkeypatch.setenv("MAPREDUCE_CLUSTER", "local")


def gnu_sort(data, order):
    flags = [f"--{name}" for name in ("numeric", "reverse", "unique") if getattr(order, name)]
    flags += ["-t", order.separator] if order.separator else []
    arguments = ["sort", f"-k{order.column},{order.column}", *flags]
    environment = os.environ | {"LC_ALL": "C"}
    return subprocess.run(arguments, input=data, capture_output=True, check=True, env=environment).stdout


def run_sort(data, order, **options):
    write("in", data)
    with Printout() as printout:
        result = mapreduce(SortJob(["in"], printout, order, **options), "inline")
        return b"".join(Path(part).read_bytes() for part in result.files), result.stats


def table(rows, seed=0):
    rng = random.Random(seed)
    return b"".join(b"k%d %d\n" % (rng.randrange(rows // 4), rng.randrange(-50, 50)) for _ in range(rows))


PLAIN = [b"a", b"b", b"ab", b" ", b"\t", b"\xff", b"!"]
ANY = [*PLAIN, b",", b"\r", b"\0", b"\x01", b"\x85", b"-", b".", b"0", b"1", b"10", b"+", b"9" * 20, b"1e3"]
DIGITS = [b"0", b"1", b"9" * 9]
texts = st.sampled_from([PLAIN, ANY, DIGITS]).flatmap(
    lambda atoms: st.lists(st.lists(st.sampled_from(atoms), max_size=5).map(b"".join), max_size=40).map(
        b"\n".join
    )
)
separators = st.sampled_from([None, None, ",", "\t", " ", ".", "a", "-", "1", "]"])
orders = st.one_of(
    st.builds(SortOrder, st.just(1), separators, st.just(False), st.booleans(), st.just(False)),
    st.builds(SortOrder, st.integers(1, 3), separators, st.booleans(), st.booleans(), st.booleans()),
)


@needs_gnu_sort
@settings(max_examples=75)
@given(texts, orders, st.integers(1, 4), st.sampled_from([512, None]))
def test_the_output_is_that_of_gnu_sort(work, monkeypatch, data, order, partitions, memory_bytes):
    monkeypatch.setattr(sort_job, "MIN_BUDGET_BYTES", 1024)
    monkeypatch.setattr(sort_job, "MIN_SPLIT_BYTES", 1)
    assert run_sort(data, order, partitions=partitions, memory_bytes=memory_bytes)[0] == gnu_sort(data, order)


@needs_gnu_sort
@pytest.mark.parametrize(
    "order",
    [SortOrder(), SortOrder(reverse=True), SortOrder(2, numeric=True), SortOrder(reverse=True, unique=True)],
)
def test_a_partition_larger_than_memory_is_merged_from_disk(work, order):
    data = table(30_000) + b"same key\n" * 2000 + b"longer than the budget" * 1000
    output, stats = run_sort(data, order, memory_bytes=1, partitions=2)
    assert output == gnu_sort(data, order)
    assert stats["spills"] > 2 * FAN_IN  # One merge cannot take them all.


def test_huge_lines_are_merged_within_memory(tmp_path):
    rng, codec, budget_bytes = random.Random(0), SortOrder().codec(), 4 << 20
    lines = [rng.randbytes(1 << 18).hex().encode() + b"\n" for _ in range(96)]
    sorter = Sorter(budget_bytes, Spills(tmp_path))
    for line in lines:
        codec.encode(line, writer := Writer(1, 0))
        for _, frame in writer.take():
            sorter.add(frame)
    lines.sort()
    tracemalloc.start()
    try:
        for text, line in zip(codec.decode(sorter.stream(), 1), lines, strict=True):
            assert text == line
        assert sorter.spills > 16 and tracemalloc.get_traced_memory()[1] < 1.5 * budget_bytes
    finally:
        tracemalloc.stop()


@needs_gnu_sort
def test_numbers_that_floats_cannot_tell_apart_keep_their_order(work):
    numbers = [b"0.1", b"0.10000000000000000001", b".1", b"-0", b"0", b"x", b"9" * 400, b"1" + b"0" * 5000]
    data = b"\n".join(numbers + [b"%d" % (2**53 + step) for step in (1, 0, 2)])
    order = SortOrder(numeric=True, unique=True)
    assert run_sort(data, order, partitions=4)[0] == gnu_sort(data, order)


@needs_gnu_sort
@pytest.mark.parametrize("column", [1, 2, 3])
@pytest.mark.parametrize("flag", [None, "numeric", "reverse", "unique"])
def test_many_lines_that_begin_alike_are_in_the_order_of_gnu_sort(work, column, flag):
    rng = random.Random(column)
    beginnings = [b"", b"x" * 6, b"x" * 300, b"1" * 130, b"-" + b"1" * 126]
    lines = (rng.choice(beginnings) + b"".join(rng.choices(ANY, k=rng.randrange(12))) for _ in range(4000))
    data, order = b"\n".join(lines), SortOrder(column, **({flag: True} if flag else {}))
    assert run_sort(data, order, partitions=7)[0] == gnu_sort(data, order)


@pytest.mark.parametrize("arranged", [list, sorted])
def test_partitions_are_about_equal(fm, arranged):
    data = b"".join(arranged(table(20_000).splitlines(keepends=True)))
    sizes = list(map(int, fm("sort", "--partitions", 4, "-r", "wc -l", stdin=data).out.split()))
    assert sum(sizes) == 20_000 and len(sizes) == 4 and max(sizes) < 7500


def test_a_key_is_never_divided_and_outputs_follow_in_key_order(fm, engine):
    write("in", table(2000))
    reducer = 'cut -d" " -f1 | uniq | sed "s/$/ $BR_PARTITION/"'
    rows = fm("sort", "-i", "in", "--partitions", 3, "-r", reducer, cluster=engine).out.splitlines()
    keys, partitions = zip(*map(bytes.split, rows), strict=True)
    assert list(keys) == sorted({line.split()[0] for line in table(2000).splitlines()})
    assert list(partitions) == sorted(partitions) and set(partitions) == {b"0", b"1", b"2"}


def test_a_file_named_in_the_command_is_sent_along(fm, engine, monkeypatch):
    monkeypatch.setenv("LC_ALL", "en_US.UTF-8")
    write("join_data", "B x\na y\nc z\n")
    ran = fm("sort", "--partitions", 2, "-r", "join - ./join_data", stdin=b"c 1\na 2\nB 3\n", cluster=engine)
    assert ran.out == b"B 3 x\na 2 y\nc 1 z\n"


def test_a_reducer_runs_once_on_no_input_and_need_not_read_it_all(fm):
    assert fm("sort", "--partitions", 3, "-r", "wc -l").out.split() == [b"0"]
    assert fm("sort", "-r", "head -1", stdin=b"b\n" * 200_000 + b"a\n").out == b"a\n"


def test_outputs_are_not_fused_and_binary_ones_are_not_touched(fm):
    data = b"a\nb\nc\nd\n"
    assert fm("sort", "--partitions", 2, "-r", "tr -d '\\n'", stdin=data).out == b"ab\ncd"
    assert gzip.decompress(fm("sort", "--partitions", 2, "-r", "gzip", stdin=data).out) == data


def test_the_output_may_be_the_input_and_keeps_its_mode_and_links(fm, work):
    write("data", "b\na").chmod(0o640)
    (work / "link").symlink_to("data")
    assert fm("sort", "-i", "data", "-o", "link").out == b""
    assert (work / "data").read_bytes() == b"a\nb\n" and (work / "data").stat().st_mode & 0o777 == 0o640
    assert (work / "link").is_symlink() and sorted(os.listdir()) == ["data", "link"]


def test_a_failed_reducer_leaves_the_output_and_no_scratch(fm, work):
    write("data", "b\na\n")
    ran = fm("sort", "-i", "data", "-o", "data", "-t", "tmp", "-r", "no_such_command | cat", check=False)
    assert ran.status == 1 and "`no_such_command | cat` ended with status 127" in ran.err
    assert "no_such_command: command not found" in ran.err
    assert (work / "data").read_bytes() == b"b\na\n" and os.listdir("tmp") == []


def test_inputs_are_read_in_the_order_given(fm):
    write("b", "k first")
    write("a.gz", gzip.compress(b"k second\nj\n"))
    assert fm("sort", "--unique", "--partitions", 2, "-i", "b", "-i", "a.gz").out == b"j\nk first\n"


def test_stdin_may_be_a_pipe_a_file_or_the_rest_of_a_file(work):
    assert command("sort", input="b\na").stdout == "a\nb\n"
    with write("in.gz", "z\nb\na\n").open("rb", buffering=0) as file:
        assert command("sort", stdin=file).stdout == "a\nb\nz\n"
        file.seek(2)
        assert command("sort", stdin=file).stdout == "a\nb\n"


@pytest.mark.parametrize(("arguments", "message"), [("", "There is no input"), ("-i -", "it is closed")])
def test_a_closed_stdin_is_explained(work, arguments, message):
    line = f"{sys.executable} -m mapreduce sort {arguments} <&-"
    done = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert done.returncode and message in done.stderr and "Traceback" not in done.stderr


def test_the_output_may_be_appended_to_a_file(work):
    write("out", "first\n")
    subprocess.run(f"{sys.executable} -m mapreduce sort >> out", shell=True, input=b"b\na", check=True)
    assert (work / "out").read_text() == "first\na\nb\n"


def test_a_reader_that_leaves_early_is_no_error(work):
    write("in", table(50_000))
    pipeline = f"{sys.executable} -m mapreduce sort < in | head -1"
    done = subprocess.run(pipeline, shell=True, capture_output=True, text=True)
    assert done.stdout.startswith("k0 ") and "Error" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-i", "absent"], "no such file"),
        (["-o", "absent/out"], "there is no folder"),
        (["-o", "."], "it is a folder"),
        (["-S", "lots"], "64MB"),
        (["--separator", "ab"], "one byte"),
        (["-t,"], "use --separator"),
        (["-r", "awk '{"], "never closed"),
        (["-r", "uniq |"], "syntax error"),
        (["-r", " "], "empty"),
    ],
)
def test_bad_arguments_are_explained(fm, arguments, message):
    ran = fm("sort", *arguments, stdin=b"a\n", check=False)
    assert ran.status and message in ran.err and not ran.out


def test_a_line_past_the_limit_is_refused(fm, monkeypatch):
    monkeypatch.setattr("mapreduce.commands.lines.MAX_LINE_CHARS", 1 << 20)
    write("wide", b"x" * (3 << 20))
    assert "wide: a line is longer than" in fm("sort", "-i", "wide", check=False).err


def test_hosts_come_from_the_flag_or_else_the_hosts_file(work, monkeypatch):
    monkeypatch.setattr(sort_command, "HOSTS_FILE", work / "br.hosts")
    monkeypatch.delenv("MAPREDUCE_CLUSTER")
    assert sort_command._cluster(None) is None
    write("br.hosts", "# the rack\none\ntwo two # twice\n")
    assert sort_command._cluster(None) == "ssh://one,two,two"
    assert sort_command._cluster("a b b") == "ssh://a,b,b"


def test_the_output_is_right_when_the_workers_die_midway(cluster, work, monkeypatch):
    monkeypatch.setenv("MAPREDUCE_CLUSTER", cluster.up(workers=2).token)
    write("in", data := table(4000))
    # The second partition waits, with the map stage done, until the workers and their blocks are gone.
    gate = f"[ $BR_PARTITION != 1 ] || until [ -d {work}/open ]; do mkdir -p {work}/waiting; sleep 0.05; done"
    with ThreadPoolExecutor() as threads:
        running = threads.submit(
            command, "sort", "-i", "in", "--partitions", 4, "-r", f"{gate}; cat", text=False
        )
        try:
            until((work / "waiting").exists)
            for worker in cluster.workers:
                worker.kill()
            cluster.start("worker")
        finally:
            (work / "open").mkdir()
        assert running.result().stdout == b"".join(sorted(data.splitlines(keepends=True)))
