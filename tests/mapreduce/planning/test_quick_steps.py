"""A small file is one split if its step is certainly quick, and otherwise is divided for every slot."""

import re
import time

import pytest

from mapreduce import Mapper, MapReduce, mapreduce
from mapreduce.formats import JsonLines
from mapreduce.formats.lines import Lines
from mapreduce.planning.quick_steps import is_quick_step

WORD = re.compile(r"\w+")
NAMES = ["ann", "bob"]


def words(key, line):
    return [(word, 1) for word in WORD.findall(line.lower())]


def add(key, values):
    return sum(values)


def sleeps(key, line):
    time.sleep(0)
    return [(line, 1)]


def counts_down(key, line):
    number = int(line)
    while number:
        number -= 1
    return [(line, 1)]


class Words(Mapper):
    def map(self, key, line):
        for word in line.split():
            yield word, 1


class SetUp(Words):
    def setup(self):
        pass


class CallsItself(Mapper):
    def map(self, key, line):
        return self.split(line)

    def split(self, line):
        return sleeps(0, line)


def is_quick(mapper, reducer=add, reader=None, **settings):
    step = MapReduce("in", mapper, reducer, **settings)
    (code,) = step.mappers().values()
    return is_quick_step(step, code, reader or Lines())


def test_a_step_that_only_takes_lines_apart_is_quick():
    assert is_quick(words)
    assert is_quick(Words(), combiner=add)


@pytest.mark.parametrize(
    "mapper",
    [
        sleeps,
        counts_down,
        SetUp(),
        CallsItself(),
        lambda key, line: [(each, 1) for each in range(int(line))],
        lambda key, line: [(line, 3 ** int(line))],
        lambda key, line: [(line, line in NAMES)],
        lambda key, line: sleeps(key, line),
        lambda key, line, function=sleeps: function(key, line),
    ],
)
def test_a_mapper_that_may_be_slow_is_not_quick(mapper):
    assert not is_quick(mapper)


def test_all_else_that_a_map_task_runs_must_be_quick_too():
    assert not is_quick(words, combiner=sleeps)
    assert not is_quick(words, partitioner=len)
    assert not is_quick(words, reader=JsonLines())
    assert not is_quick(words, reducer=None)  # A later step may be fused into it.


def test_only_a_quick_steps_small_file_is_one_task(tmp_path, capfd):
    source = tmp_path / "in.txt"
    source.write_text("a b\n" * 1000)

    def map_tasks(mapper, **settings):
        mapreduce(MapReduce(source, mapper, add, **settings), "inline", quiet=False)
        return int(re.findall(r"map: \d+/(\d+) tasks", capfd.readouterr().err)[-1])

    assert map_tasks(words) == 1
    assert map_tasks(words, split_size=2000) == 2
    assert map_tasks(sleeps) == 4
