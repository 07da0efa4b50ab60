"""The same jobs on every engine. Each must give, byte for byte, what it gives inline."""

import json
import logging
import os
import random
import re
import time
from collections import Counter
from pathlib import Path

import pytest

from mapreduce import (
    Items,
    JobFailed,
    Mapper,
    MapReduce,
    Sorted,
    TableMapper,
    from_items,
    mapreduce,
    read_text,
)
from mapreduce.cli.main import main
from mapreduce.client import history
from mapreduce.compat.streaming.job import StreamingJob
from mapreduce.graph import AdjacencyList, GraphJob, VertexProgram
from mapreduce.reducers import Aggregate, Count, Distinct, Mean, Quantiles, Sum, Top
from tests.support.programs import parts, rows, write
from tests.support.service import Ask, running_service

WORDS = random.Random(0).choices([f"wörd{number}" for number in range(200)], k=3000)


@pytest.fixture(
    params=["local", "cluster", *(pytest.param(name, marks=pytest.mark.peers) for name in ("ssh", "dask"))]
)
def other(request):
    """A value for `cluster=`."""
    match request.param:
        case "cluster":
            return request.getfixturevalue("shared_cluster").token
        case "ssh":
            request.getfixturevalue("sshd")
            return "ssh://one,one,one"
        case "dask":
            return request.getfixturevalue("shared_dask").url
    return request.param


@pytest.fixture(autouse=True)
def text(work):
    lines = [" ".join(WORDS[start : start + 10]) + "\n" for start in range(0, len(WORDS), 10)]
    write("in/a.txt", "".join(lines[:250]))
    write("in/b.txt", "".join(lines[250:]))


def places_of_words(output):
    class Places(Mapper):
        def map(self, number, line):
            self.context.count("lines")
            for word in line.split():
                yield word, f"{self.context.path}:{number}"

    return MapReduce("in", Places(), lambda _, places: list(places), output, partitions=3)


def chained_and_sorted(output):
    def words(_, line):
        return ((word, 1) for word in line.split())

    def total(_, counts):
        return sum(counts)

    counted = MapReduce("in", words, total, combiner=total, partitions=2)
    return MapReduce(
        counted, lambda word, n: [((n, word), n)], None, output, partitioner=Sorted(), partitions=3
    )


def same_as_inline(job, other):
    expected, result = mapreduce(job("expected"), "inline"), mapreduce(job("out"), other)
    assert parts("out") == parts("expected")
    assert result.counters == expected.counters
    return result


def test_values_come_in_input_order(other):
    result = same_as_inline(places_of_words, other)
    assert {word: places.count(":") for word, places in rows("out")} == Counter(WORDS)
    assert result.counters == {"lines": 300}


def test_chained_steps_and_a_total_order(other):
    same_as_inline(chained_and_sorted, other)
    assert [int(count) for _, count in rows("out")] == sorted(Counter(WORDS).values())


def test_built_in_reducers_over_floats(other):
    def shares(number, line):
        return [(word[-1], (1 / number, word)) for word in line.split()]

    top = Top(3, by=lambda pair: len(pair[1]))
    every = Aggregate(sum=Sum(0), mean=Mean(0), top=top, words=Distinct(1), median=Quantiles(0.5, field=0))
    same_as_inline(lambda output: MapReduce("in", shares, every, output, partitions=2), other)
    assert len(rows("out")) == 10


def test_a_table_mapper_with_a_built_in_reducer(other):
    pyarrow = pytest.importorskip("pyarrow", reason="needs the parquet extra")
    from pyarrow import compute

    class Words(TableMapper):
        key = "word"

        def map_table(self, table):
            words = compute.list_flatten(compute.split_pattern(table["line"], " "))
            return pyarrow.table({"word": words, "letters": compute.utf8_length(words)})

    same_as_inline(lambda output: MapReduce("in", Words(), Sum(), output, partitions=2), other)
    letters = {word: str(len(word) * count) for word, count in Counter(WORDS).items()}
    assert dict(rows("out")) == letters


def test_a_dataset_with_a_join_that_asks_for_its_matches(other):
    def job(output):
        words = (
            read_text("in").flat_map(str.split).enumerate().map(lambda pair: {"n": pair[0], "word": pair[1]})
        )
        counts = words.group_by("word").aggregate(times=Count())
        joined = words.join(counts, "word", memory=2000).shuffle().sort("n", reverse=True)
        return joined.select("word", "times").write_text(output, run=False)

    same_as_inline(job, other)
    found = [json.loads(line) for (line,) in rows("out")]
    assert found == [{"word": word, "times": WORDS.count(word)} for word in reversed(WORDS)]


def test_a_graph_job_with_checkpoints(other):
    class Components(VertexProgram):
        parse = AdjacencyList(directed=False)
        combine = min

        def compute(self, vertex, messages):
            if vertex.superstep == 0 or messages[0] < vertex.value:
                vertex.value = messages[0] if messages else vertex.id
                vertex.send_to_neighbours(vertex.value)
            vertex.vote_to_halt()

    write("graph.txt", "a b\nb c\nc d\nd e\ny z\n")
    result = same_as_inline(
        lambda output: GraphJob("graph.txt", Components(), output, partitions=2, checkpoint_every=2), other
    )
    assert dict(rows("out")) == dict(zip("abcdeyz", "aaaaayy", strict=True))
    assert result.stats["checkpoints"] >= 2
    if ended := history.recall(result.id):  # a cluster keeps its own
        assert len({attempt.generation for attempt in ended.view.attempts}) >= 3


@pytest.mark.parametrize(
    "arguments",
    [
        ["sort", "-i", "words", "--partitions", "3", "-r", "./count.sh"],
        ["map", "-i", "./words", "fm partition -Z -f 1 -n 3 <> sort | ./count.sh"],
    ],
    ids=["br", "fm"],
)
def test_a_shell_job_with_a_script(arguments, other, monkeypatch, capfdbinary):
    write("words", "\n".join(WORDS) + "\n")
    write("count.sh", "#!/bin/sh\nuniq -c\n").chmod(0o755)
    printed = []
    for cluster in ("inline", other):
        monkeypatch.setenv("MAPREDUCE_CLUSTER", cluster)
        with pytest.raises(SystemExit) as ended:
            main(arguments)
        assert not ended.value.code
        printed.append(capfdbinary.readouterr().out)
    assert printed[0] == printed[1]
    assert {word: int(count) for count, word in map(str.split, printed[1].decode().splitlines())} == Counter(
        WORDS
    )


def test_a_streaming_job_with_a_script(other):
    write("scripts/words.sh", "echo reporter:counter:Runs,$NAME,1 >&2\ntr ' ' '\\n'\n")
    job = ["-input", "in", "-files", "scripts/words.sh#w", "-cmdenv", "NAME=map", "-numReduceTasks", "3"]
    job += ["-mapper", "sh w", "-reducer", "uniq -c"]
    for output, cluster in (("expected", "inline"), ("out", other)):
        assert mapreduce(StreamingJob([*job, "-output", output]), cluster).counters == {"Runs.map": 2}
    assert parts("out") == parts("expected")
    lines = [line.split() for path in Path("out").glob("part-*") for line in path.read_text().splitlines()]
    assert sorted((word, int(count)) for count, word in lines) == sorted(Counter(WORDS).items())


def test_items_side_files_printing_and_a_result_with_no_folder(other, capsys):
    class Scale(Mapper):
        def map(self, _, number):
            print(f"<{number}>")
            yield (number % 2, None), number * int(Path(self.context.file("factor")).read_text())

    job = MapReduce(Items(range(6)), Scale(), lambda _, values: set(values), files=[write("factor", "7")])
    assert list(mapreduce(job, other)) == [((0, None), {0, 14, 28}), ((1, None), {7, 21, 35})]
    assert set(re.findall(r"<(\d)>", capsys.readouterr().err)) == set("012345")


def test_an_error_in_user_code_reads_the_same(other):
    def fail(number, line):
        if number == 200:
            raise ValueError("no good")

    messages = []
    for cluster in ("inline", other):
        with pytest.raises(JobFailed, match=r"(?s)in/a\.txt line 200.*ValueError: no good") as caught:
            mapreduce(MapReduce("in", fail, output_folder="out"), cluster)
        messages.append(
            re.sub(r"\n\d+ finished tasks? .* kept.*", "", str(caught.value))
        )  # Inline keeps none.
    assert messages[0] == messages[1]
    assert os.listdir() == ["in"]
    error = caught.value
    assert (error.path, error.line, error.record) == ("in/a.txt", 200, " ".join(WORDS[1990:2000]))
    assert repr(error.original) == "ValueError('no good')"


def test_a_trial_is_profiled_and_a_reducer_is_debugged_with_its_blocks(other, capsys):
    def lengths(_, line):
        return [(None, len(line))]

    def fail(_, values):
        total = sum(values)
        raise ValueError(total)

    result = mapreduce(MapReduce("in", lengths, Sum(), "out"), other, limit=2, profile=True)
    assert list(result) == [(None, len(" ".join(WORDS[:20])) - 1)]
    assert any(".lengths (" in name for name in result.profile)
    with pytest.raises(JobFailed):
        mapreduce(MapReduce("in", lengths, fail, "out"), other, pdb=True)
    assert f"  total = {len(' '.join(WORDS)) - 299}\n" in capsys.readouterr().err
    assert os.listdir() == ["in"]


def test_a_task_that_crashes_or_hangs_gets_four_tries(other, work):
    class Misbehaving(Mapper):
        def setup(self):
            with open(work / "tries", "a") as tries:
                print("tried", file=tries)
            if len((work / "tries").read_text().split()) == 1:
                time.sleep(300)
            os._exit(3)

    job = MapReduce(Items([1]), Misbehaving(), task_timeout=0.5)
    reason = r"its process exited with status 3|it ran past its task_timeout of 0\.5 s"  # on a slow machine
    with pytest.raises(
        JobFailed, match=rf"^Job failed in map, at the items.*, after 4 tries: ({reason}) \(worker"
    ):
        mapreduce(job, other)


def test_a_record_that_ends_its_process_is_skipped(other):
    job = MapReduce(Items([1, 0, 2]), lambda _, n: [(n, n or os._exit(3))], skip_bad_records=1)
    assert list(mapreduce(job, other)) == [(1, 1), (2, 2)]


def test_calls_keep_their_limit_and_are_paid_for_once(other, work):
    names = [f"n{number}" for number in range(30)]
    with running_service(latency_s=0.02) as service:
        ds = from_items(names).map(Ask(service.port), in_flight=3, memo=work / "memo")
        for _ in range(2):
            assert [answer for _, answer in mapreduce(MapReduce(ds), other)] == list(map(str.upper, names))
    assert (service.most_in_flight, len(service.requests)) == (3, len(names))


def test_log_records_reach_the_programs_handlers(other, caplog):
    caplog.set_level("INFO", "shop")
    mapreduce(
        MapReduce(Items(["tea"]), lambda _, item: logging.getLogger("shop").info("sold %s", item)), other
    )
    assert ("shop", logging.INFO, "sold tea") in caplog.record_tuples
