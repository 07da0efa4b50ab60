"""Code in which the order of evaluation, or the identity of objects, decides the result."""

import time

import pytest

from mapreduce.core import native
from tests.support.evaluator import PLENTY, Runner, compare, frame_as_objects
from tests.support.operations import mapper_of
from tests.support.programs import python, write

CASES = {
    "sort's options see the list as it was": ("x = [1, 3, 2]; x.sort(reverse=len(x) > 2); x", None),
    "sort's itemgetter sees the list as it was": (
        "x = ['ab', 'ba']; x.sort(key=itemgetter(len(x) // 2)); x",
        None,
    ),
    "sort's key finds the list empty": ("x = [1, 3, 2]; x.sort(key=lambda y: y if x else -y); x", None),
    "next's iterable comes before its default": ("x = [1]; next((y for y in x), (x := [2]))", None),
    "enumerate's iterable comes before its start": (
        "x = [1]; y = [z for z in enumerate((z for z in x), x.pop())]; y",
        None,
    ),
    "nlargest of none takes no item": ("x = [1, 2]; heapq.nlargest(0, (x.pop() for _ in 'a')), len(x)", None),
    "a key that cannot be found fails with no items too": ("max([], key=a.get, default=0)", "text"),
    "an inner list that CPython has copied is still one": ("x = [[1]]; (x * 1, x)", None),
    "a change reaches a list that CPython has copied": ("x = [1]; y = [x] * 2; x.append(2); y", None),
    "a change reaches a record's shared list": ("x = list(a); x[0].append(2); x", [[1]] * 2),
    "a list changes after it is emitted": ("x = [1]; yield 0, x; x.append(2); x", None),
    "a NaN is in a list that holds it": ("a in [a], [a] == [a], [a].count(a), len({a, a})", float("nan")),
    "a loop sees what is appended": ("x = [1, 2]; [x.append(0) or y for y in x if len(x) < 6]", None),
    "a reversed loop sees a change": ("x = [1, 2, 3]; [(x.pop(0), y) for y in reversed(x)]", None),
    "a dict may not grow in a loop": ("x = {1: 1}; [x.setdefault(y + 1, 0) for y in x]", None),
    "a list that holds itself": ("x = []; x.append(x); str(x), x == x, len(x)", None),
    "a slice's bounds may be anything": ("[1, 2, 3][a:], 'abc'[:a]", -(2**70)),
    "sorted's reverse may be any integer": ("sorted([1, 2], reverse=a)", 2**40),
    "a zipped range is never listed": ("list(zip(range(a), 'ab', range(9, 0, -2)))", 2**40),
    "a zipped range fails with no step taken": ("list(zip([], range(a)))", 1.5),
    "a set of constants has its own order": ("[x for x in {7, 15}], [x for x in {15, 7}]", None),
    "min's key runs between the items": (
        "x = list('abc'); min((x.pop() for _ in range(3)), key=lambda _: len(x))",
        None,
    ),
}


@pytest.mark.parametrize(("operation", "operand"), CASES.values(), ids=CASES)
def test_a_corner_is_as_in_python(operation, operand):
    compare(mapper_of(operation), [(0, (operand, None, None))])


HELPERS = {
    "a generator gives one list again and again": (
        "def running(words):\n    pair = ['', 0]\n"
        "    for word in words:\n        pair[0] = word\n        yield pair\n",
        "dict(running('abc'))",
    ),
    "an unused argument is undefined": ("def first(one, other): return one\n", "first(a, UNDEFINED)"),
    "a named tuple's field changes its argument": (
        "from typing import NamedTuple\nclass Rule(NamedTuple): apply: object\n"
        "RULES = [Rule(lambda row: row.update(a=2))]\n",
        "x = {'a': 1}; [rule.apply(x) for rule in RULES]; x",
    ),
    "a callable fails on any attribute": (
        "class Settings(dict): __getattr__ = __call__ = dict.__getitem__\nSETTINGS = Settings(rate=2)\n",
        "SETTINGS('rate')",
    ),
}


@pytest.mark.parametrize(("helper", "operation"), HELPERS.values(), ids=HELPERS)
def test_a_helper_is_as_in_python(helper, operation):
    compare(helper + mapper_of(operation), [(0, (None, None, None))])


def test_a_bare_except_sees_its_generator_closed():
    module = """
        class Code(Mapper):
            def numbers(self):
                try:
                    yield 1
                except:
                    self.context.count("closed")
            def map(self, key, _):
                for number in self.numbers():
                    return [(key, number)]
        code = Code()
    """
    compare(module, [(0, None)])


def test_two_nans_stay_two():
    module = "def code(key, values): return len(set(values))"
    compare(module, [("k", [1.0, float("nan"), float("nan")])], is_reducer=True, source="groups")


@pytest.mark.timeout(20)
def test_helpers_that_would_be_written_out_a_million_times_are_left_to_python():
    module = "def f0(x): return x\n" + "".join(
        f"def f{n + 1}(x): return f{n}(x - 1) if x > 2 else f{n}(x + 1)\n" for n in range(20)
    )
    compare(module + mapper_of("f20(a)"), [(0, (1, None, None))])


@pytest.mark.parametrize("operation", ["list(ORDER.items())", "list(ORDER.values())", "{**ORDER}"])
def test_an_ordered_dict_is_gone_through_in_its_own_order(operation):
    module = "ORDER = OrderedDict(a=1, b=2)\nORDER.move_to_end('a')\n" + mapper_of(operation)
    compare(module, [(0, (None, None, None))])


@pytest.mark.parametrize(
    "pair", [(1, 0.5), (None, 1), ("a\0b", ""), (1, [None, "x" * 40]), (1, 2**70)], ids=repr
)
def test_a_frame_that_has_a_zero_byte_is_read_whole(pair):
    framer = native.Framer(PLENTY, PLENTY)
    framer.add_pairs([pair])
    assert frame_as_objects(framer.take()) == [pair]


def word_twice(key, word):
    yield key, (word, word, 2**70)


def test_a_pickled_value_comes_back_the_same():
    frames = []
    for is_compiled in (False, True):
        out = native.Framer(PLENTY, PLENTY)
        loop = Runner(word_twice, is_compiled=is_compiled).loop([(0, "a word")], out)
        while loop.run():
            pass
        frames.append(out.take())
    assert native.read_pairs(frames[0]) == native.read_pairs(frames[1]) != []


def test_a_part_that_two_lists_share_is_not_compared_again_and_again():
    """Python passes over items that are one object. With a few more levels, the evaluator would never end."""
    module = mapper_of("x = [1]; [(x := [x, x, x, x]) for _ in range(13)]; x <= x")
    began = time.process_time()
    compare(module, [(0, (None, None, None))], collectors=["pairs"])
    assert time.process_time() - began < 0.2


def test_a_module_of_the_users_own_is_not_taken_for_the_standard_one(work):
    write("statistics.py", "def median(numbers):\n    return sorted(numbers)[len(numbers) // 2]\n")
    write("in.txt", "1 2 3\n" * 100 + "1 2 3 4\n")
    program = """
        import statistics
        from mapreduce import MapReduce, mapreduce

        def middle(number, line):
            yield number, statistics.median([int(word) for word in line.split()])

        print(list(mapreduce(MapReduce("in.txt", middle, split_size="1MB"), cluster="inline"))[-1])
    """
    assert python(write("program.py", program)).stdout == "(101, 3)\n"
