import datetime as dt
import enum
import math
import uuid
from collections import namedtuple
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from ipaddress import ip_address, ip_interface, ip_network
from pathlib import Path, PurePosixPath, PureWindowsPath
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mapreduce import Items
from mapreduce.core.native import encode_key
from mapreduce.core.ordering import stable_sort
from tests.support.jobs import as_pair, collect, every_layout, failure, group, run
from tests.support.programs import python, rows, write

Point = namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED GREEN")
Level = enum.IntEnum("Level", "LOW HIGH")


@dataclass(frozen=True)
class Cell:
    row: object


@dataclass(frozen=True)
class Caseless:
    text: str

    def __eq__(self, other):
        return self.text.lower() == other.text.lower()

    def __hash__(self):
        return hash(self.text.lower())


zones = st.sampled_from([None, dt.UTC, dt.timezone(dt.timedelta(hours=1))])
atoms = st.one_of(
    st.sampled_from(
        [None, True, 0, -0.0, 1, 1.0, Decimal(1), 1 + 0j, 2j, 0.5, Fraction(1, 2), "", "\ud800", b""]
    ),
    st.sampled_from([*Colour, *Level, math.inf, Decimal("0.5"), 2**80, uuid.UUID(int=1), dt.timedelta(1)]),
    st.sampled_from([Path("a"), PurePosixPath("a/"), Path("/a"), PureWindowsPath("a"), PureWindowsPath("A")]),
    st.sampled_from([*map(ip_address, ["0.0.0.1", "::1", "::1%a"]), ip_interface(1), ip_network(1)]),
    st.integers(-2, 2),
    st.text("ab", max_size=2),
    st.binary(max_size=1),
    st.builds(dt.date, st.just(2026), st.just(1), st.integers(1, 2)),
    st.builds(dt.datetime, st.just(2026), st.just(1), st.just(1), st.integers(0, 1), tzinfo=zones),
    st.builds(dt.time, st.integers(1, 2), tzinfo=zones),
)
keys = st.recursive(
    atoms,
    lambda inner: (
        st.tuples(inner, inner)
        | st.builds(Point, inner, inner)
        | st.builds(Cell, inner)
        | st.frozensets(inner, max_size=2)
    ),
    max_leaves=4,
)


@given(st.lists(keys, min_size=1, max_size=12))
def test_keys_have_one_form_exactly_when_python_calls_them_equal(some):
    for a in some:
        for b in some:
            assert (encode_key(a) == encode_key(b)) == (b in {a})
    # `sort_key` and `sort_values` order these kinds as keys are ordered. The others have a `<` of their own.
    usual = [key for key in some if "Path(" not in repr(key) and "IPv" not in repr(key)]
    assert list(map(encode_key, stable_sort(usual))) == sorted(map(encode_key, usual))


@every_layout
def test_equal_keys_are_one_group_written_as_first_seen(layout):
    shared = "x" * 30
    given_keys = [
        1.0,
        True,
        1,
        -0.0,
        0.0,
        (shared, shared),
        (shared, "x" * 15 + "x" * 15),
        "k",
        b"k",
        None,
        ("k", None),
    ]
    groups = group([(key, index) for index, key in enumerate(given_keys)], **layout)
    assert sorted((values, repr(key)) for key, values in groups) == [
        ([0, 1, 2], "1.0"),
        ([3, 4], "-0.0"),
        ([5, 6], repr((shared, shared))),
        ([7], "'k'"),
        ([8], "b'k'"),
        ([9], "None"),
        ([10], "('k', None)"),
    ]


@every_layout
@pytest.mark.parametrize("wrap", [lambda nan: nan, lambda nan: ("a", nan), Cell])
@pytest.mark.parametrize("values", [range(40), [1] * 40])
def test_all_nans_are_one_key_with_its_values_in_order(layout, wrap, values):
    same = wrap(math.nan)

    def nans(number, value):
        return [(same if number % 3 else wrap(float("nan")), value), ("other", value)]

    groups = list(run(Items(values), nans, collect, **layout))
    assert [found for _, found in groups] == [list(values)] * 2


@every_layout
def test_the_times_and_missing_values_of_numpy_and_pandas_are_keys(layout):
    np, pd = pytest.importorskip("numpy"), pytest.importorskip("pandas")
    equal = [
        [pd.NA, np.datetime64("NaT", "s"), None, pd.NA],
        [math.nan],
        [np.datetime64("2026-03"), np.datetime64("2026-03-01")],
        [np.datetime64("2026-03-01T12", "us"), dt.datetime(2026, 3, 1, 12), np.datetime64("2026-03-01T12")],
        [np.datetime64("2026-03-01T12:00:00.000000001")],
        [np.timedelta64(60, "s"), dt.timedelta(minutes=1)],
        [pd.Period("2026-03"), pd.Period("2026-03-09", "M")],
        [pd.Period("2026-04")],
    ]
    groups = group([(key, number) for number, keys in enumerate(equal) for key in keys], **layout)
    found = [values for _, values in groups]
    expected = [[number] * len(keys) for number, keys in enumerate(equal)]
    assert (found if layout["partitions"] == 1 else sorted(found)) == expected


@pytest.mark.parametrize("key", [["a"], {"a": 1}, ("a", ["b"]), object(), Caseless("a")])
@pytest.mark.parametrize("value", [1, "text"])
def test_any_other_key_is_refused_with_its_type_and_place(work, key, value):
    write("in.txt", "good\n" * 50 + "bad\n")
    message = failure("in.txt", lambda _, line: [(key if line == "bad" else line, value)], collect)
    assert 'in.txt line 51: "bad"' in message
    assert f"hold a {'list' if isinstance(key, tuple) else type(key).__name__}" in message


def test_a_bad_key_is_refused_when_pairs_are_sent_ungrouped():
    pairs = [*((str(n), "v") for n in range(20_000)), ([], "v")]
    assert "item 20001" in failure(Items(pairs), as_pair, collect, split_size="1GB")


def test_every_kind_of_key_can_be_written(work):
    given_keys = [
        None,
        2,
        "a\tb",
        b"\xff",
        dt.date(2026, 1, 2),
        Colour.RED,
        Point(1, "a"),
        Cell(frozenset("ba")),
    ]
    run(Items([(key, 1) for key in given_keys]), as_pair, lambda _, values: len(values), "out")
    written = ["null", "2", r"a\tb", r'''"b'\\xff'"''', '[1,"a"]', '"2026-01-02"', "1", '{"row":["a","b"]}']
    assert rows("out") == [(key, "1") for key in written]


def test_classes_of_the_main_program_work_as_keys_and_values(work, engine):
    program = """
        import enum, sys
        from collections import namedtuple
        from dataclasses import dataclass
        from mapreduce import Items, MapReduce, mapreduce

        Point = namedtuple("Point", "x y")
        Side = enum.Enum("Side", "LEFT RIGHT")

        @dataclass(frozen=True)
        class Cell:
            row: int

        @dataclass
        class OnlyInTheInput:
            n: int

        def pairs(_, item):
            return [(Cell(item.n % 2), Point(item.n, Side.LEFT)), (Point(0, Side.RIGHT), Cell(item.n))]

        items = Items(map(OnlyInTheInput, range(9)))
        job = MapReduce(items, pairs, lambda _, values: values[-1], partitions=3)
        found = dict(mapreduce(job, cluster=sys.argv[1]))
        assert found == {Cell(0): (8, Side.LEFT), Cell(1): (7, Side.LEFT), (0, Side.RIGHT): Cell(8)}, found
        assert type(found[Cell(0)]) is Point
    """
    python(write("job.py", program), engine)


@every_layout
def test_a_missing_pandas_time_is_the_none_key(layout):
    pandas = pytest.importorskip("pandas")
    pairs = [(pandas.NaT, 1), (None, 2), (pandas.NaT, 3)]
    assert [values for _, values in group(pairs, **layout)] == [[1, 2, 3]]


@every_layout
def test_times_at_a_change_of_clocks_are_one_key_for_each_instant(layout):
    times = [
        dt.datetime(2021, *day, hour, minute, tzinfo=ZoneInfo("America/New_York"), fold=fold)
        for day in ((3, 14), (11, 7))
        for fold in (1, 0)
        for hour in (1, 2, 3)
        for minute in (0, 20, 40)
    ]
    times += [time.astimezone(dt.UTC) for time in times]
    expected = {}
    for index, time in enumerate(times):
        expected.setdefault(time.timestamp(), []).append(index)
    found = group([(time, index) for index, time in enumerate(times)], **layout)
    assert sorted(values for _, values in found) == sorted(expected.values())
    assert len(set(map(encode_key, times))) == len(expected)
