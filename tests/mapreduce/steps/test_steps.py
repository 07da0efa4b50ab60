import datetime
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from mapreduce import Items, Mapper, MapReduce, Reducer, mapreduce
from mapreduce.planning.builder import PlanBuilder
from mapreduce.shipping.packing import BODIES_A_PAGE
from tests.support.jobs import add, collect, failure, run, words
from tests.support.programs import rows, write


def test_a_join_gives_each_input_its_mapper_and_keeps_their_order(work, engine):
    def tagged(tag):
        return lambda _, line: [(line.split()[0], (tag, line.split()[1]))]

    write("z-names", "1 ada\n2 bob\n"), write("a-orders", "2 tea\n1 ink\n2 jam\n")
    joined = run({"z-names": tagged("name"), "a-orders": tagged("order")}, reducer=collect, cluster=engine)
    assert dict(joined) == {
        "1": [("name", "ada"), ("order", "ink")],
        "2": [("name", "bob"), ("order", "tea"), ("order", "jam")],
    }


def test_chained_steps_pass_typed_records_and_counters(work, engine):
    class Counting(Mapper):
        def map(self, key, value):
            self.context.count("words", len(value.split()))
            return [(datetime.date(2026, 1, int(day)), 1) for day in value.split()]

    class Shares(Mapper):
        def map(self, key, value):
            return [(key.day, value / self.context.counters["words"])]

    counts = MapReduce(write("in", "1 2\n2 2\n"), Counting(), add)
    result = run(counts, Shares(), cluster=engine)
    assert (list(result), result.counters) == ([(1, 0.25), (2, 0.75)], {"words": 4})


def test_a_step_that_two_others_read_runs_once(work):
    class Counted(Mapper):
        def map(self, key, value):
            self.context.count("calls")
            return [(value, key)]

    first = MapReduce(Items("ab"), Counted())
    doubled = MapReduce(first, lambda key, value: [(key, value * 2)])
    result = run({first: Mapper(), doubled: Mapper()}, reducer=collect)
    assert (dict(result), result.counters) == ({"a": [1, 2], "b": [2, 4]}, {"calls": 2})


def test_a_later_step_spreads_a_small_input_over_tasks_in_order():
    first = MapReduce(Items(range(500)), Mapper(), Reducer())
    result = mapreduce(MapReduce(first, Mapper()), slots=2)
    assert list(result) == list(enumerate(range(500), 1))
    assert result.stats["map_tasks"] == mapreduce(first, slots=2).stats["map_tasks"] + 4


def test_a_side_file_is_found_by_its_name_or_last_part(work, engine):
    class Looking(Mapper):
        def map(self, key, value):
            return [(value, self.context.file(value).read_text())]

    files = [write("lists/stop.txt", "the")]
    found = run(Items(["stop.txt", "lists/stop.txt"]), Looking(), files=files, cluster=engine)
    assert dict(found) == {"stop.txt": "the", "lists/stop.txt": "the"}
    assert "no side file is called 'other'" in failure(Items(["other"]), Looking(), files=files)


def test_what_goes_out_with_each_task_does_not_name_every_input_file(work, monkeypatch):
    plans, finish = [], PlanBuilder.finish
    monkeypatch.setattr(PlanBuilder, "finish", lambda self: plans.append(finish(self)) or plans[0])
    run([write(f"in/{number:0100}", "a") for number in range(50)], words, add, "out")
    assert max(len(stage.body) for stage in plans[0].stages) < 1500


def test_a_few_slow_items_use_every_slot(shared_cluster):
    result = run(Items(range(8)), lambda *_: [(os.getpid(), 1)], add, cluster=shared_cluster.token)
    assert result.stats["map_tasks"] >= 6 and len(dict(result)) == 2


def test_items_that_are_used_up_are_an_error_and_not_an_empty_input():
    items = Items(iter("ab"))
    assert len(list(run(items))) == 2
    assert "used up" in failure(items)


def test_threads_may_ask_for_side_files_at_once(work, monkeypatch):
    class Reading(Mapper):
        def map(self, *_):
            with ThreadPoolExecutor(8) as threads:
                return list(threads.map(lambda name: (name, {*self.context.file(name).read_text()}), names))

    names = [str(write(name, name.encode() * 300_000)) for name in "abcdefgh"]
    monkeypatch.setattr("mapreduce.storage.local.is_here", lambda file: file.name not in names)
    assert dict(run(Items([0]), Reading(), files=names)) == {name: {name} for name in names}


def test_a_chain_that_forks_and_joins_again_and_again_stays_small(work):
    step = MapReduce(write("in", "a\n"), words)
    for _ in range(30):
        step = MapReduce({step: Mapper(), MapReduce(step): Mapper()}, reducer=add)
    result = run(step, Mapper(), add, "out")
    assert (rows("out"), len(result.files)) == ([("a", str(2**30))], 1)


class Increment(Mapper):
    loads = 0

    def __init__(self):
        self.by = 1

    def __setstate__(self, state):
        Increment.loads += 1
        vars(self).update(state)

    def map(self, key, value):
        self.context.count("steps")
        return [(key, value + self.by)]


def test_a_chain_may_be_deeper_than_the_stack_and_each_task_loads_only_a_few_steps():
    step, steps = Items([0]), sys.getrecursionlimit() // 2
    for _ in range(steps):
        step = MapReduce(step, Increment(), split_size="1MB")
    result = run(step)
    assert (list(result), result.counters) == ([(1, steps)], {"steps": steps})
    assert 0 < Increment.loads <= BODIES_A_PAGE * result.stats["tasks"]
