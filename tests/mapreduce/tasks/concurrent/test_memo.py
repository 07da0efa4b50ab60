"""With `memo=`, no call is made twice."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from collections import OrderedDict
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pytest

import mapreduce as mr
from mapreduce import Items, JobFailed, Mapper, MapReduce
from mapreduce.storage.digests import digest_of_record
from mapreduce.storage.memos import results_in
from tests.support.programs import python, until, write
from tests.support.service import Ask, AskAndWait

NAMES = [f"n{number}" for number in range(40)]
ANSWERS = [name.upper() for name in NAMES]
PROGRAM = """
    import sys
    import mapreduce as mr
    from tests.support.service import Ask

    names = mr.from_items([f"n{number}" for number in range(40)])
    names.map(Ask(int(sys.argv[1])), in_flight=4, memo="memo").write_text("out", cluster="local", slots=1)
"""


def answers(service, names=NAMES, memo="memo", **options):
    ds = mr.from_items(names).map(Ask(service.port), memo=memo)
    return [answer for _, answer in mr.mapreduce(MapReduce(ds), quiet=True, **options)]


def kept():
    return {digest for path in Path("memo").glob("*.memo") for digest, _ in results_in(path.read_bytes())}


def test_a_later_run_calls_only_for_new_records_in_every_place(service, place):
    assert answers(service, NAMES[:30] * 2, place.url) == ANSWERS[:30] * 2
    assert answers(service, NAMES[::-1], place.url) == ANSWERS[::-1]
    assert service.asked == dict.fromkeys(NAMES, 1)


@pytest.mark.parametrize("memo", ["memo", "store://memo"])
def test_workers_reach_it_whether_or_not_they_see_the_disk(service, shared_cluster, memo, monkeypatch):
    from mapreduce.storage import local

    def as_if_elsewhere(path, describe=local.describe):
        file = describe(path)
        return type(file)(file.name, file.location, file.size_bytes, file.stamp._replace(inode=0))

    monkeypatch.setattr("mapreduce.storage.opening_memos.local.describe", as_if_elsewhere)
    for _ in range(2):
        assert answers(service, memo=memo, cluster=shared_cluster.token) == ANSWERS
    assert len(service.requests) == len(NAMES)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_rerun_pays_for_nothing_after_ctrl_c_and_for_the_calls_in_flight_after_a_kill(service, how):
    write("job.py", PROGRAM)
    environment = {"PYTHONPATH": os.pathsep.join(sys.path)}
    service.faults = {name: [0] for name in NAMES[10:]} if how == signal.SIGKILL else {}
    service.is_open.clear() if how == signal.SIGINT else None
    command = [sys.executable, "job.py", str(service.port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=os.environ | environment) as job:
        until(lambda: service.in_flight == 4 and (how == signal.SIGINT or kept()))
        job.send_signal(how)
        if how == signal.SIGINT:
            assert any(b"Waiting for the calls in flight" in line for line in job.stderr)
            service.is_open.set()
        job.communicate()
    paid, saved = len(service.requests), len(kept())
    service.faults = {}
    python(*command[1:], env=environment)
    assert Path("out/part-00000").read_text().split() == ANSWERS
    assert len(service.requests) - paid == len(NAMES) - saved
    assert saved == paid or how == signal.SIGKILL


def test_a_job_that_fails_keeps_the_results_of_its_calls_in_flight(service):
    service.latency_s, service.faults = 0.05, {"n0": [500]}
    with pytest.raises(JobFailed, match="Refused: 500"):
        answers(service, cluster="local")
    assert answers(service) == ANSWERS
    assert service.asked == dict.fromkeys(NAMES, 1) | {"n0": 2}


def test_a_torn_tail_costs_only_its_record(service):
    answers(service)
    segment = max(Path("memo").glob("*.memo"), key=lambda path: path.stat().st_size)
    segment.write_bytes(segment.read_bytes()[:-3])
    result = mr.mapreduce(MapReduce(mr.from_items(NAMES).map(Ask(service.port), memo="memo")))
    assert ([answer for _, answer in result], result.stats["calls"]) == (ANSWERS, 1)
    assert f"{segment} is damaged" in result.notes[0]


def test_a_changed_function_is_refused_until_its_results_are_kept_or_dropped():
    def run(suffix):
        return list(mr.from_items(["a"]).map(lambda text: text + suffix, memo="memo"))

    assert run("!") == run("!") == ["a!"]
    with pytest.raises(JobFailed, match=r"has changed(.|\n)*remove memo/_FUNCTION(.|\n)*remove memo,"):
        run("?")
    Path("memo/_FUNCTION").unlink()
    assert run("?") == ["a!"]
    shutil.rmtree("memo")
    assert run("?") == ["a?"]


def test_a_change_in_the_users_own_module_or_a_side_file_is_noticed():
    write(
        "job.py",
        "import mapreduce as mr, asking\nmr.from_items('a').map(asking.ask, memo='m', files='f').count()",
    )
    write("asking.py", "PROMPT = '!'\ndef ask(text): return text + PROMPT\n")
    write("f", "one")
    python("job.py")
    write("asking.py", "# moved\nPROMPT = '!'\ndef ask(text): return text + PROMPT\ndef other(): pass\n")
    python("job.py")
    write("f", "two")
    assert "map(ask) has changed" in python("job.py", check=False).stderr
    write("f", "one")
    write("asking.py", "PROMPT = '??'\ndef ask(text): return text + PROMPT\n")
    assert "map(ask) has changed" in python("job.py", check=False).stderr


def test_the_key_and_the_file_count_if_the_mapper_may_use_them():
    write("in/a", "x\nx\n")
    write("in/b", "x\n")

    def run(mapper, memo):
        result = mr.mapreduce(MapReduce("in", mapper, memo=memo))
        return [key for key, _ in result], result.stats["calls"]

    def by_line(_, line):
        return [(line, 1)]

    def by_number(number, line):
        return [(number, 1)]

    def by_file(_, line):
        return [(mr.context().path, 1)]

    assert run(by_line, "one") == (["x"] * 3, 1)
    assert run(by_number, "two") == ([1, 2, 1], 2)
    assert run(by_file, "three") == (["in/a", "in/a", "in/b"], 2)
    Path("one/_FUNCTION").unlink()
    with pytest.raises(JobFailed, match="not kept by their records' key"):
        run(by_number, "one")


def test_batches_are_kept_record_by_record():
    def lengths(texts):
        return map(len, texts)

    def run(texts, size):
        result = mr.mapreduce(MapReduce(mr.from_items(texts).map_batches(lengths, size, memo="memo")))
        return [length for _, length in result], result.stats["recalled"]

    assert run(["a", "bb", "ccc"], 2) == ([1, 2, 3], 0)
    assert run(["dddd", "ccc", "a", "bb"], 3) == ([4, 3, 1, 2], 3)
    with pytest.raises(JobFailed, match="one result for each record"):
        list(mr.from_items("ab").map_batches(lambda texts: [], memo="other"))


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"notes.txt": ""}, "holds other files"),
        ({"_MEMO": '{"format": 2}'}, "a later release"),
        ({"_MEMO": "{"}, "_MEMO is damaged"),
    ],
)
def test_a_folder_that_is_no_memo_of_ours_is_refused(files, problem):
    for name, content in files.items():
        write(f"memo/{name}", content)
    with pytest.raises(JobFailed, match=problem):
        mr.mapreduce(MapReduce(Items([1]), memo="memo"))
    with pytest.raises(JobFailed, match="overlaps out"):
        mr.mapreduce(MapReduce(Items([1]), output_folder="out", memo="out/memo"))


def test_a_memo_of_format_1_is_read():
    header, digest = "2c00000000000000a14bf0a00e2116d3", "c79bdc7cde5509a317378436f6aa5325"
    result = "80059511000000000000005d944e8c03544541948694617d9486942e"
    write("memo/_MEMO", '{"format":1,"covers":[]}')
    write("memo/0.memo", bytes.fromhex(header + digest + result))
    assert list(mr.from_items(["tea"]).map(lambda _: 1 / 0, memo="memo")) == ["TEA"]


@dataclass
class Point:
    x: int


def test_a_digest_follows_content_alone_and_never_changes():
    shared = "long " * 100
    assert digest_of_record([shared, shared, {3, 1}]) == digest_of_record([shared, "long " * 100, {1, 3}])
    different = [
        1,
        1.0,
        True,
        "1",
        b"1",
        (1,),
        [1],
        {1},
        {1: None},
        OrderedDict({1: None}),
        Point(1),
        Point(2),
    ]
    different += [None, 0.0, -0.0, ("a", "b"), ("ab",), [[], []], [[[]]], date(2027, 1, 2), date(2027, 1, 3)]
    assert len(set(map(digest_of_record, different))) == len(different)
    assert digest_of_record(different).hex() == "2f474fc0067c50f5cf16ab2a775e5b1c"


def test_results_reach_the_memo_although_their_process_has_died(service):
    ask = AskAndWait(service.port)
    ds = mr.from_items(NAMES).map(
        lambda name: os._exit(3) if name == "n30" else ask(name),
        memo="memo",
        skip_bad_records=1,
        split_size="1MB",
    )
    assert ds.count(cluster="local") == len(kept()) == len(NAMES) - 1


def test_what_a_memo_could_not_replay_is_refused():
    class Collecting(Mapper):
        def teardown(self):
            return [("all", 1)]

    class Closing(Mapper):
        async def teardown(self):
            await asyncio.sleep(0)

        async def map(self, key, value):
            return [(value, 1)]

    def counting(texts):
        mr.context().count("tokens", len(texts))
        return texts

    assert list(mr.mapreduce(MapReduce(Items("a"), Closing(), memo="memo"))) == [("a", 1)]
    items = mr.from_items([lambda: 1, lambda: 2])
    for step, problem in [
        (MapReduce(Items("a"), Collecting(), memo="a"), r"teardown\(\) may give no pairs"),
        (MapReduce(items.map(lambda _: mr.context().counters["n"], memo="b")), "context.counters"),
        (MapReduce(mr.from_items("ab").map_batches(counting, memo="c")), "cannot count 'tokens'"),
        (MapReduce(items.map(lambda function: function(), memo="d")), "does not tell what it does"),
    ]:
        with pytest.raises(JobFailed, match=problem):
            mr.mapreduce(step)


def test_a_tools_annotations_and_the_programs_arguments_are_part_of_the_function():
    def run(annotation, argument):
        write(
            "job.py",
            f"""
            import sys, mapreduce as mr
            def tool(city: {annotation}): pass
            def ask(text): return text + str(tool.__annotations__) + sys.argv[1]
            mr.from_items("a").map(ask, memo="memo").count()
            """,
        )
        return "has changed" in python("job.py", argument, check=False).stderr

    assert [run("str", "a"), run("int", "a"), run("str", "b"), run("str", "a")] == [False, True, True, False]
