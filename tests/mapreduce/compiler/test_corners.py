"""Code in which the order of evaluation, or the identity of objects, decides the result."""

import time

import pytest

from mapreduce.core import native
from tests.support.evaluator import PLENTY, Runner, compare, frame_as_objects
from tests.support.operations import mapper_of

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
}


@pytest.mark.parametrize(("operation", "operand"), CASES.values(), ids=CASES)
def test_a_corner_is_as_in_python(operation, operand):
    compare(mapper_of(operation), [(0, (operand, None, None))])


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
