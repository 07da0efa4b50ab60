"""Times, decimals and the user's records give in the evaluator what they do in CPython."""

import copyreg
import decimal
import locale
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from random import Random

import pytest

from mapreduce.core import native
from mapreduce.core.leaves import evaluator
from tests.support import typed_values
from tests.support.evaluator import PLENTY, Runner, compare, frame_as_objects, module_of, shown
from tests.support.operations import mapper_of
from tests.support.typed_values import CASES, IMPORTS, try_case
from tests.support.users_classes import Frozen, Loose, Point, Sale, Slotted

pytestmark = pytest.mark.filterwarnings("ignore:Parsing dates involving a day")

NOON = datetime(2027, 3, 4, 12, 5, 6, 7, UTC)
SCALARS = [NOON, NOON.replace(tzinfo=None), NOON.date(), timedelta(-200, 5, 300), Decimal("-12.50")]


def frame_of(pairs, **options):
    framer = native.Framer(PLENTY, PLENTY, **options)
    framer.add_pairs(pairs)
    return framer.take()


def run_to_the_end(runner, records):
    out = native.PairList(PLENTY, PLENTY)
    loop = runner.loop(records, out)
    while loop.run():
        pass
    return out.take()


@pytest.mark.parametrize("number", range(len(CASES)), ids=[operation for operation, _ in CASES])
def test_an_operation_is_exact(number):
    assert try_case(*CASES[number], number % 3, 60)


def test_keys_have_the_forms_and_originals_that_python_writes():
    random = Random(1)
    keys = [make(random) for make in (typed_values.part, typed_values.record) for _ in range(100)]
    module = "def code(_, key):\n    yield key, 1\n    yield (key, 'a'), 2.5\n"
    assert compare(module, list(enumerate(keys)), source="frame").compiled > 150


@pytest.mark.parametrize(
    "operation",
    [
        "datetime.strptime('04/Mar/2027:12:05:06 -0330', '%d/%b/%Y:%H:%M:%S %z').strftime('%A %G-%V')",
        "(datetime.fromisoformat('2027-03-04 12:00Z') - a).total_seconds(), a.replace(hour=0).date().day",
        "datetime.fromtimestamp(5, tz=UTC) + timedelta(hours=1), f'{a:%H}', a.isocalendar()[1]",
        "(Decimal('1.25') * 3 / 2 - 1).quantize(b, rounding=ROUND_HALF_UP), sum([b, b]), str(b)",
        "c.x, Sale(y=a, x=c).y.year, Frozen(x=1, y=b), sorted([Point(2), Point(1)])[0][0]",
        "math.log(2.5 // 1), [0] * 2, max(1, 2.0), statistics.median([2, 1])",
        "statistics.mean([1, 2.5]), statistics.stdev([1, 2]), Sale(*[1, 2]).y, f'{b:.1f}'",
    ],
)
def test_cpython_is_not_asked_about_the_common_cases(operation, monkeypatch):
    from mapreduce.compiler.builder import Builder

    operate = Builder.operate
    monkeypatch.setattr(Builder, "operate", lambda self, name, _, *rest: operate(self, name, None, *rest))
    records = [(0, (NOON, Decimal("0.01"), Slotted(1, 2)))]
    assert compare(IMPORTS + mapper_of(operation), records, source="frame").compiled == 1


@pytest.mark.parametrize(
    "call",
    ["Frozen(a, b)", "Point(a, x=b)", "Point(y=a)", "Sale(a, z=b)", "Frozen(*[a, b])", "date(a, day=b)"],
)
def test_a_wrong_call_fails_as_in_python(call):
    assert not compare(IMPORTS + mapper_of(call), [(0, (1, 2, 3))]).compiled


@pytest.mark.parametrize(
    "value", [*SCALARS, Point(1, NOON), Sale("é", (1.5, NOON.date())), Sale([1])], ids=repr
)
def test_a_group_is_cut_where_the_interpreter_cuts_it(value):
    """The cut follows from what the decoder takes the values to weigh."""
    cuts = []
    with module_of("def code(key, values):\n    return len(values)\n") as fresh:
        for is_compiled in (False, True):
            table = native.Table()
            table.add(frame_of([("key", each) for each in [value, None] * 300], keyed=True))
            runner = Runner(fresh()["code"], is_compiled=is_compiled, is_reducer=True)
            cuts.append(run_to_the_end(runner, native.Groups(table.in_order(), 40_000)))
    assert cuts[0] == cuts[1]
    assert runner.share.compiled == len(cuts[0]) > 1


@pytest.mark.parametrize("value", SCALARS, ids=repr)
def test_a_damaged_time_or_decimal_is_read_as_the_decoder_reads_it(value):
    frame = frame_of([(None, value)])
    for at in range(frame.index(native.encode_value(value)) + 1, len(frame)):
        for byte in {0, 1, 2, 4, 12, 13, 24, 31, 60, 69, 127, 131, 255, frame[at] ^ 1}:
            damaged, outcomes = frame[:at] + bytes([byte]) + frame[at + 1 :], []
            for read in (native.read_pairs, frame_as_objects):
                outcomes.append("refused")
                with suppress(Exception):
                    outcomes[-1] = shown(read(damaged))
            assert outcomes[0] == outcomes[1], damaged


@pytest.mark.parametrize("parts", [b"\x01\x03\x80\x80\x01", b"\x03\x81\x82\x03\x06"], ids=["one", "three"])
@pytest.mark.parametrize("value", [Point(200, 2), Frozen(x=200, y=2)], ids=repr)
def test_a_record_with_too_few_or_too_many_parts_is_read_as_the_decoder_reads_it(value, parts):
    damaged = frame_of([(None, value)]).replace(b"\x02\x03\x90\x03\x82", parts)
    found, expected = frame_as_objects(damaged)[0][1], native.read_pairs(damaged)[0][1]
    assert native.encode_value(found) == native.encode_value(expected) != native.encode_value(value)


CONTEXTS = [
    {},
    {"prec": 3},
    {"prec": 50, "rounding": decimal.ROUND_HALF_UP},
    {"rounding": decimal.ROUND_FLOOR},
    {"traps": [decimal.Inexact]},
    {"traps": [decimal.Rounded]},
    {"Emax": 2},
]


@pytest.mark.parametrize("settings", CONTEXTS, ids=repr)
@pytest.mark.parametrize("text", ["1234.565", "1234.500", "1234.5", "0.000"])
@pytest.mark.parametrize("operation", ["a - a, a * 3, round(a, 2)", "f'{a:.2f}'"])
def test_the_decimal_context_is_obeyed_and_gets_its_flags(operation, settings, text):
    outcomes = []
    with module_of(mapper_of(operation)) as fresh:
        for is_compiled in (False, True):
            runner, records = Runner(fresh()["code"], is_compiled=is_compiled), [(0, (Decimal(text), 0, 0))]
            with decimal.localcontext():
                runner.run(records)  # What is learnt of this context must not outlast it.
            with decimal.localcontext(decimal.Context(**settings)) as context:
                outcomes.append((runner.run(records), dict(context.flags)))
    assert outcomes[0] == outcomes[1]


def test_a_change_that_a_fallback_makes_to_the_decimal_context_is_seen():
    module = (
        "import decimal\ndef code(key, price):\n"
        "    if key % 2:\n        decimal.getcontext().prec = 3 if key == 1 else 28\n"
        "    yield key, price * 3\n"
    )
    with decimal.localcontext():
        assert compare(module, [(key, Decimal("12.345")) for key in range(5)]).compiled == 3


def test_the_names_of_months_follow_the_locale():
    try:
        before = locale.setlocale(locale.LC_TIME)
        locale.setlocale(locale.LC_TIME, "de_DE.UTF-8")
    except locale.Error:
        pytest.skip("no German locale is installed")
    try:
        for operation in ("a.strftime('%B %a')", "datetime.strptime('2027 May', '%Y %b')"):
            compare(IMPORTS + mapper_of(operation), [(0, (NOON, None, None))])
    finally:
        locale.setlocale(locale.LC_TIME, before)


def test_a_type_that_the_user_pickles_in_their_own_way_is_not_laid_out(monkeypatch):
    monkeypatch.setitem(vars(copyreg)["dispatch_table"], date, lambda day: (str, (day,)))
    assert compare(mapper_of("date(a, b, c)"), [(0, (2027, 3, 4))]).compiled == 1


def test_a_reducers_records_are_the_same_objects_to_cpython_each_time():
    module = "def code(key, values):\n    return values.count(values[0]), values.index(values[1])\n"
    groups = [("key", [Loose(1, 2), Loose(1, 2)])]
    assert compare(module, groups, is_reducer=True, source="groups").compiled == 1


@pytest.mark.parametrize(("count", "is_compiled"), [(1500, True), (4000, False)])
def test_a_group_of_records_stays_compiled_while_its_objects_would_fit_too(count, is_compiled):
    table = native.Table()
    table.add(frame_of([("key", Point(each, 0.5)) for each in range(count)], keyed=True))
    groups = native.Groups(table.in_order(), 1_500_000, lambda first, more: [*first, *more(PLENTY)])
    with module_of("def code(key, points):\n    return sum(point.x for point in points)\n") as fresh:
        runner = Runner(fresh()["code"], is_compiled=True, is_reducer=True)
        assert run_to_the_end(runner, groups) == [("key", sum(range(count)))]
    assert runner.share.compiled == is_compiled


def test_a_square_is_what_pow_gives_even_where_a_product_is_not():
    random = Random(2)
    numbers = [random.lognormvariate(0, 9) for _ in range(20_000)]
    assert compare(
        mapper_of("[x**2 for x in a]"), [(0, (numbers, 0, 0))], source="frame", collectors=["pairs"]
    ).compiled


def test_a_shape_refuses_a_name_that_is_no_text():
    with pytest.raises(TypeError):
        evaluator.Shape((1,), tuple, True, None)
