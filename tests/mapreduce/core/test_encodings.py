"""Keys and values as bytes, against plain Python."""

import datetime as dt
import math
import pickle
import random
from collections import Counter, OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mapreduce.core.errors import BadKey, Unpicklable
from mapreduce.core.native import (
    Table,
    Writer,
    decode_key,
    decode_value,
    encode_key,
    encode_value,
    read_pairs,
)

Point = namedtuple("Point", "x y")


@dataclass
class Box:
    content: object


@dataclass(frozen=True, slots=True)
class Slotted:
    left: object
    right: object


class Text(str):
    def __str__(self):
        return "something else"


class Data(bytes):
    def __bytes__(self):
        return self


class Whole(int):
    pass


class Real(float):
    pass


class Row(list):
    pass


EDGES = [
    sign * 2**bits + step
    for bits in (0, 7, 8, 53, 56, 62, 63, 64, 72, 2100)
    for sign in (1, -1)
    for step in (-1, 0, 1)
]
integers = st.sampled_from(EDGES) | st.integers()
texts = st.lists(st.sampled_from("\0\1aÿ\ud800\udfff\uffff😀"), max_size=4).map("".join)
blobs = st.lists(st.sampled_from([0, 1, 0xFE, 0xFF]), max_size=4).map(bytes)
numbers = st.one_of(
    integers,
    st.floats(),
    st.fractions(),
    st.decimals(-9, 9, places=25),
    # These share their first 64 binary places, so only their continued fractions tell them apart.
    st.fractions(-1, 1, max_denominator=9).map(lambda fraction: fraction / 2**64),
)
plain_keys = st.recursive(
    st.none() | integers | texts | blobs, lambda inner: st.lists(inner).map(tuple), max_leaves=5
)
keys = st.recursive(
    st.one_of(st.none(), st.booleans(), numbers, texts, blobs, texts.map(Text), integers.map(Whole)),
    lambda inner: st.lists(inner, max_size=3).map(tuple) | st.builds(Point, inner, inner),
    max_leaves=4,
)
atoms = st.one_of(
    *(st.none(), st.booleans(), numbers, texts, blobs, st.dates(), st.datetimes(), st.timedeltas()),
    st.sampled_from(
        [Text("a"), Whole(1), Real(1), Row([1]), Counter("aa"), OrderedDict(a=1), defaultdict(list)]
    ),
    st.sampled_from(
        ["é" * 300, b"x" * 300, {1}, frozenset(), bytearray(2), 2j, dt.time(1, tzinfo=dt.UTC, fold=1)]
    ),
)
values = st.recursive(
    atoms,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.dictionaries(texts | integers, inner, max_size=3),
        st.builds(Point, inner, inner),
        st.builds(Slotted, inner, inner),
        st.builds(Box, inner),
        inner.map(lambda part: [part, part]),
    ),
    max_leaves=6,
)


def rank(key):
    """The documented order: None, numbers, NaN, strings, bytes, tuples."""
    if key is None or key != key:
        return (0,) if key is None else (2,)
    if isinstance(key, tuple):
        return 5, [rank(part) for part in key]
    if isinstance(key, str | bytes):
        return 3 if isinstance(key, str) else 4, key
    return 1, key if key in (math.inf, -math.inf) else Fraction(key)


def shape(value, seen):
    """Its types and contents, and which of its changeable parts are one object."""
    if isinstance(value, list | dict | set | Box):
        if id(value) in seen:
            return "again", seen[id(value)]
        seen[id(value)] = len(seen)
    if isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, dict):
        parts = [*value, *value.values()]
    elif isinstance(value, Box | Slotted):
        parts = [getattr(value, name) for name in value.__match_args__]
    else:
        return type(value), repr(value)
    return type(value), [shape(part, seen) for part in parts]


def nested(wrap, depth):
    value = 1
    for _ in range(depth):
        value = wrap([value])
    return value


@given(st.lists(keys, max_size=8) | st.lists(st.tuples(numbers, texts), max_size=8))
@example(
    [*EDGES, *map(Decimal, EDGES), *(float(edge) for edge in EDGES if abs(edge) < 2**99), 5e-324, -5e-324]
)
@example([(Fraction(top, bottom * 2**64), 0) for top in range(-8, 9) for bottom in range(1, 9)])
@example(
    [("a", None), ("a\0",), ("a",), "a", "a\0", Data(b"a"), b"a", Real(0.5), 0.5, ((), None), ((None,),)]
)
def test_forms_compare_as_their_keys_do(some):
    ranked = [(rank(key), encode_key(key)) for key in some]
    for one, form in ranked:
        for other, other_form in ranked:
            assert (form < other_form, form == other_form) == (one < other, one == other)


@given(plain_keys)
@example(tuple(EDGES))
def test_a_plain_key_comes_back_from_its_form(key):
    assert repr(decode_key(encode_key(key))) == repr(key)


@pytest.mark.parametrize("count", [30, 300, 5000])
def test_a_table_sorts_forms_that_begin_alike_and_keeps_the_order_of_values(count):
    generator = random.Random(count)
    ends = [bytes(generator.choices(b"\0\1x\xff", k=generator.randrange(6))) for _ in range(count)]
    pairs = [(b"x" * generator.choice([0, 5, 13, 50]) + end, index // 30) for index, end in enumerate(ends)]
    writer, table = Writer(1, 0), Table()
    writer.add_pairs(pairs)
    for _, frame in writer.take(everything=True):
        table.add(frame)
    assert read_pairs(b"".join(table.in_order().frames(100))) == sorted(pairs, key=lambda pair: pair[0])


@pytest.mark.parametrize("wrap", [tuple, frozenset])
def test_a_key_may_be_nested_100_deep(wrap):
    assert len(encode_key(nested(wrap, 100))) == 202
    for depth in (101, 3000):
        with pytest.raises(BadKey, match="nested more than 100 deep"):
            encode_key(nested(wrap, depth))


def test_a_key_that_holds_itself_is_refused():
    object.__setattr__(key := Slotted(1, 2), "left", key)
    with pytest.raises(BadKey, match="nested"):
        encode_key(key)


@given(values)
@example(EDGES[:-6])
@example([([],)] * 2)
@example([({"a": []},), 1] * 2)
@example([Box(1), Box(2), Slotted(-0.0, math.nan)])
def test_a_value_comes_back_with_its_types_and_its_shared_parts(value):
    assert shape(decode_value(encode_value(value)), {}) == shape(value, {})


@pytest.mark.parametrize("wrap", [list, tuple, Box, lambda parts: {"a": parts[0]}])
@pytest.mark.parametrize("depth", [19, 20, 39, 40, 41, 81])
def test_a_deep_value_comes_back(wrap, depth):
    assert decode_value(encode_value(nested(wrap, depth))) == nested(wrap, depth)


def test_a_value_too_deep_for_pickle_is_refused():
    with pytest.raises(Unpicklable):
        encode_value(nested(list, 200_000))


def test_a_value_with_cycles_comes_back():
    ring, named, box = [], {}, Box(None)
    ring.append((ring,))
    named["a"], box.content = [named], box
    for value in (ring, named, box, (ring, named, box)):
        assert shape(decode_value(encode_value(value)), {}) == shape(value, {})


@pytest.mark.parametrize("wrap", [list, tuple])
def test_shared_parts_are_not_written_once_for_each_path_to_them(wrap):
    value = 1
    for _ in range(22):
        value = wrap([value, value])
    assert len(encode_value(value)) < 2 * len(pickle.dumps(value))


def test_objects_of_one_class_may_have_different_attributes():
    boxes, writer = [Box(1), Box(2), Box(3)], Writer(1, 0)
    boxes[1].more = 4
    del boxes[2].content
    writer.add_pairs(("k", box) for box in boxes)
    ((_, frame),) = writer.take(everything=True)
    assert [vars(box) for _, box in read_pairs(frame)] == list(map(vars, boxes))
