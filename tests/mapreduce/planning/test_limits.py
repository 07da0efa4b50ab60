"""Options that would multiply tasks or blocks are refused before they take time or memory."""

import os

import pytest

from mapreduce import Items, JobFailed, MapReduce, mapreduce
from mapreduce.compat.streaming.job import StreamingJob
from mapreduce.engines.local import LocalEngine
from mapreduce.graph import Components, GraphJob
from mapreduce.options import RunOptions
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.limits import MAX_BLOCKS, check_blocks, check_splits
from mapreduce.planning.partition_counts import default_partitions
from mapreduce.planning.splits import default_split_bytes
from mapreduce.shell.printout import Printout
from mapreduce.shell.sort_job import SortJob
from mapreduce.storage.inputs import InputFile
from tests.support.jobs import add, words
from tests.support.programs import write


@pytest.fixture(autouse=True)
def _sparse_gigabyte(work):
    os.truncate(write("in", ""), 10**9)


def streaming(setting):
    return StreamingJob(["-D", setting, "-input", "in", "-output", "out"])


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (MapReduce("in", split_size=64), "split_size=64 .* 15,625,000 splits.* 250,000.* 4,000 bytes"),
        (GraphJob("in", Components(), split_size=64), "split_size=64 .* limit is 250,000"),
        (streaming("mapreduce.job.maps=10000000"), "mapreduce.job.maps .* limit is 250,000"),
        (streaming("mapred.max.split.size=64"), "split.maxsize .* limit is 250,000"),
        (
            MapReduce("in", words, add, split_size="400kB", partitions=50_000),
            "100,000,000.* fewer partitions",
        ),
        (GraphJob(Items(["1 2"]), Components(), partitions=20_000), "400,000,000 blocks"),
    ],
    ids=["split_size", "graph", "maps", "maxsize", "blocks", "graph's blocks"],
)
def test_the_refusal_names_the_limit_and_the_remedy(job, message):
    with pytest.raises(JobFailed, match=message):
        mapreduce(job, "inline")
    assert os.listdir() == ["in"]


def test_a_small_split_size_is_allowed_on_a_file_that_cannot_be_cut():
    os.rename("in", "in.gz")
    with pytest.raises(JobFailed, match=r"Job failed .*in\.gz"):
        mapreduce(MapReduce("in.gz", split_size=64), "inline")


@pytest.mark.parametrize("input_bytes", [10**power for power in range(6, 16)])
def test_the_defaults_are_never_refused(input_bytes):
    split_bytes = default_split_bytes(input_bytes, slots=1000)
    check_splits(input_bytes, split_bytes, "the default")
    files = [InputFile("in", "in", input_bytes, None)]
    check_blocks(input_bytes // split_bytes, default_partitions(input_bytes), files)


@pytest.mark.parametrize(("line_bytes", "partitions"), [(100, 64), (20, 119)])
def test_br_gives_long_lines_fewer_partitions(line_bytes, partitions):
    with open("in", "wb") as file:
        file.write((b"x" * (line_bytes - 1) + b"\n") * 4000)
        file.truncate(500 * 10**6)
    builder = PlanBuilder("0" * 12, LocalEngine(inline=True), RunOptions())
    with Printout() as printout:
        SortJob(["in"], printout).plan(builder)
        tasks = {stage.name: len(stage.tasks) for stage in builder.finish().stages}
    builder.discard()
    assert tasks["reduce"] == partitions


def test_br_with_little_memory_takes_larger_splits():
    os.truncate("in", 50 * 10**9)
    builder = PlanBuilder("0" * 12, LocalEngine(inline=True), RunOptions())
    with Printout() as printout:
        SortJob(["in"], printout, memory_bytes=1, partitions=4096).plan(builder)
        tasks = {stage.name: len(stage.tasks) for stage in builder.finish().stages}
    builder.discard()
    assert tasks["map"] * tasks["reduce"] < MAX_BLOCKS
