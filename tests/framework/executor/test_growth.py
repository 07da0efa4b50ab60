"""A task process that leaks is replaced between tasks."""

import os
import sys
from collections import Counter

import pytest

from framework.executor import growth
from framework.executor.growth import Growth
from mapreduce import Items, Mapper, MapReduce, mapreduce

MB = 1 << 20


@pytest.fixture
def slots_of(monkeypatch):
    def give(size_bytes):
        monkeypatch.setattr(growth, "usable_memory_bytes", lambda: size_bytes * growth.default_slots())

    return give


def tasks_until_replaced(first_mb, each_mb):
    process = Growth()
    for tasks in range(1, 1000):
        process.note((first_mb + each_mb * tasks) * MB)
        if process.is_a_leak():
            return tasks
    return None


def test_a_process_may_leak_more_if_it_has_room_or_is_costly_to_load(slots_of):
    slots_of(8000 * MB)
    assert tasks_until_replaced(30, 50) == 7
    assert tasks_until_replaced(4000, 50) == 22
    assert tasks_until_replaced(4000, 0) is None
    slots_of(256 * MB)
    assert tasks_until_replaced(30, 50) == 3


class Leaking(Mapper):
    def __init__(self, model_mb, leak_mb):
        self.model_mb, self.leak_mb = model_mb, leak_mb

    def setup_process(self):
        self.model = b"m" * (self.model_mb * MB)

    def map(self, *_):
        vars(sys).setdefault("leaked", []).append(b"x" * (self.leak_mb * MB))
        yield os.getpid(), None


def test_a_process_that_leaks_is_replaced(work, slots_of):
    slots_of(256 * MB)
    result = mapreduce(MapReduce(Items(range(9)), Leaking(0, 50), split_size=1), "local", slots=1)
    assert list(Counter(pid for pid, _ in result).values()) == [3, 3, 3]


def test_a_model_that_a_later_step_loads_is_no_leak(work, slots_of):
    slots_of(256 * MB)
    first = MapReduce(Items(range(4)), lambda *_: [(os.getpid(), None)], split_size=1)
    pairs, later = mapreduce([first, MapReduce(first, Leaking(150, 0))], "local", slots=1)
    assert len({pid for pid, _ in (*pairs, *later)}) == 1
