"""Seeded times, decimals and records, with the operations of the evaluator to try on them.

`python -m tests.support.typed_values SECONDS` tries many more than the suite does.
"""

import math
import sys
import time
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import count
from random import Random
from zoneinfo import ZoneInfo

from tests.support.evaluator import compare
from tests.support.operations import mapper_of
from tests.support.users_classes import Day, Frozen, Loose, Point, Sale, Slotted, Tagged, Unusual, WithMore

IMPORTS = """
from datetime import UTC, datetime, timezone
from decimal import ROUND_DOWN, ROUND_HALF_UP
from tests.support.users_classes import Frozen, Loose, Point, Sale, Slotted, Tagged, Unusual, WithMore
"""

ZONES = [None] * 4 + [UTC, UTC, ZoneInfo("Europe/Paris"), timezone(timedelta(0), "UTC")]
ZONES += [timezone(timedelta(minutes=each)) for each in (60, -330, 1425, -1425, 7)]
OTHERS = [None, True, 0, 1, -3, 2**63 - 1, -(2**63), 0.5, "", "é", (), (1, "a"), [1]]
DIRECTIVES = [f"%{each}" for each in "YYYmmddHMSfzybBaAjUWGVIp%"]
FORMATS = ["%d/%b/%Y:%H:%M:%S %z", "%Y-%m-%d", "%m/%d/%y %H:%M", "%Y%m%d%H%M%S%f", "%B %d, %Y", "%G-W%V %a"]


def day(random):
    year = random.choice([1, 999, 1000, 1900, 1969, 2000, 2024, 2027, 2027, 9999, random.randint(1, 9999)])
    start, end = date(year, 1, 1).toordinal(), date(year, 12, 31).toordinal()
    return date.fromordinal(random.choice([start, start + 58, start + 59, end, random.randint(start, end)]))


def moment(random):
    clock = [random.choice([0, 0, most, random.randint(0, most)]) for most in (23, 59, 59, 999_999)]
    fold = random.random() < 0.05
    return datetime(*day(random).timetuple()[:3], *clock, random.choice(ZONES), fold=fold)


def span(random):
    limit = random.choice([1, 10**6, 86400 * 10**6, 10**14, 2**53, 2**61, 2**63, 8 * 10**19])
    size = random.choice([limit, limit - 1, random.randint(0, limit)])
    return timedelta(microseconds=random.choice([size, -size]))


def any_time(random):
    return random.choice([day, day, moment, moment, moment, span, span, _odd_time])(random)


def _odd_time(random):
    instant = datetime(2027, 10, 31, random.choice([0, 1]), 30, tzinfo=UTC)  # The clocks go back in Paris.
    return random.choice([instant.astimezone(random.choice(ZONES[4:])), Day(2027, 1, 1), *OTHERS[:4]])


def misspelled(random, text):
    """Return a text as it is, or with a character or two changed."""
    for _ in range(random.choice([0, 0, 0, 1, 1, 2])):
        at = random.randint(0, len(text))
        text = (
            text[:at]
            + random.choice(["", "", *"0123569 \t:-+.,TZz%_eé٣"])
            + text[at + random.randint(0, 1) :]
        )
    return text


def iso_text(random):
    text = moment(random).isoformat(random.choice("TT "), random.choice(["auto", "minutes", "milliseconds"]))
    return misspelled(random, random.choice([text, text[:10], text.replace("+00:00", "Z")]))


def time_format(random):
    parts = random.sample(DIRECTIVES, random.randint(0, 5))
    made = "".join(part + random.choice(["", "", *" -:/.1\\é", "  "]) for part in parts)
    return random.choice([made, "%Y" + made, random.choice(FORMATS)])


def text_and_format(random):
    pattern = time_format(random)
    text = moment(random).strftime(pattern)
    return misspelled(random, random.choice([text, text, text.replace("/0", "/"), text.lower()])), pattern


def numeral(random):
    whole, places = (random.choice([0, 1, 1, 2, 2, 3, 7, 9, 16]) for _ in range(2))
    digits = "".join(random.choices(random.choice(["0123456789", "05", "0", "9", "0001"]), k=whole + places))
    return random.choice(["", "", "-"]) + (f"{digits[:whole]}.{digits[whole:]}" if places else digits or "0")


def decimal(random):
    odd = random.choice(["NaN", "Infinity", "1E+3", "0E-9", "1E-20", "9" * 18, "1" + "0" * 18])
    return Decimal(odd if random.random() < 0.05 else numeral(random))


def amount(random):
    return random.choice([decimal(random)] * 6 + [random.randint(-3, 100), random.choice(OTHERS[:8])])


def real(random):
    odd = random.choice([0.0, -0.0, math.inf, -math.inf, 5e-324, 1e308, 1e-70, 1, 0, 2**60 + 1, True])
    usual = [round(random.uniform(-50, 400), random.randint(0, 3)), random.lognormvariate(0, 9)]
    return odd if random.random() < 0.15 else random.choice(usual)


def word(random):
    return random.choice(["", "2027-01-02T", "é" * 40]) + "".join(
        random.choices("ab\0é", k=random.randint(0, 10))
    )


def small(random):
    return random.choice([*range(-1, 14), 23, 24, 28, 29, 30, 31, 32, 59, 60, 2027, 9999, 10**6, 2**62, True])


def part(random):
    return random.choice([small, small, real, word, any_time, decimal, lambda _: random.choice(OTHERS)])(
        random
    )


def record(random):
    x, y = (
        part(random),
        random.choice([part(random), Point(1, (day(random),)), "long" * random.randint(70, 99)]),
    )
    kinds = [Point(x, y), Tagged(x, y), Sale(x, y), Frozen(x=x, y=y), Slotted(y, x), Loose(x), WithMore(x, y)]
    return random.choice([*kinds, Unusual(x), (x, y)])


def some(make):
    """Return a maker of lists of what this one makes."""
    return lambda random: [make(random) for _ in range(random.choice([0, 1, 2, 3, 4, 9, 30]))]


def alike(random):
    """Return a list of keys that are mostly of one type, and often tied."""
    make = random.choice([small, real, word, day, moment, span, decimal, lambda each: each.uniform(-9, 9)])
    pool = [make(random) for _ in range(random.choice([2, 40]))]
    wrap = random.choice([lambda x: x, lambda x: (x, random.choice([0, 1, 1.0])), lambda x: Point(x, x)])
    keys = some(lambda _: wrap(random.choice(pool)))(random)
    return keys + [random.choice(OTHERS)] * (random.random() < 0.1)


def crowd(random):
    """Return so many numbers that sorting deals them into buckets."""
    scale, kind = 2 ** random.choice([1, 8, 9, 30, 63]), random.choice([int, float])
    return [
        kind(random.randrange(-scale, scale) >> random.choice([0, 20]))
        for _ in range(random.randint(40, 120))
    ]


def _mixed(random):
    return random.choice([0, 7, 2**53, random.uniform(-1, 1) * 10 ** random.randint(-4, 8)])


def series(random):
    return some(random.choice([real, small, lambda each: round(each.gauss(20, 5), 1), _mixed]))(random)


def _each(operations, *makers):
    return [(each, lambda random: [make(random) for make in makers]) for each in operations.split(" | ")]


def _spelled(template, names):
    return " | ".join(template.format(name) for name in names.split())


COMPARED = _spelled("a {} b", "== != < <= > >=") + " | min(a, b), max(b, a, b) | (a, 1) < (b, 2) | a in [b]"
HASHED = "x = {i: i for i in range(9)}; x[a] = 1; [x.get(b) for _ in range(9)]; x[b] = 2; x.get(a), x"
# Each operation, and a function that makes its operands.
CASES = [
    *_each("a | [a, a, (a,)] | str(a), f'{a}', bool(a) | isinstance(a, date) | -a | a.isoformat()", any_time),
    *_each(
        _spelled("a.{}", "year month day hour minute second microsecond days seconds microseconds"), any_time
    ),
    *_each(_spelled("a.{}()", "date weekday isoweekday toordinal total_seconds isocalendar"), any_time),
    *_each("a.timestamp() | y, w, d = a.isocalendar(); y, w, d, a.isocalendar().week", moment),
    *_each(f"{COMPARED} | {HASHED} | a + b | a - b | a / b | a += b; a | a -= b; a", any_time, any_time),
    *_each(f"{COMPARED} | {HASHED}", _odd_time, _odd_time),
    *_each("sum(a, timedelta())", some(span)),
    *_each("date.fromisoformat(a) | datetime.fromisoformat(a)", iso_text),
    ("datetime.strptime(a, b)", text_and_format),
    *_each("a.strftime(b) | f'{a:{b}}'", any_time, time_format),
    *_each("a.astimezone(b) | a.replace(tzinfo=b)", moment, lambda random: random.choice(ZONES[4:])),
    *_each(
        "datetime.fromtimestamp(a, b) | datetime.fromtimestamp(a * 1e6 + 5e-7, tz=UTC)",
        lambda random: random.choice([real(random), random.uniform(0, 2e9), random.randint(-9, 3 * 10**11)]),
        lambda random: random.choice(ZONES),
    ),
    *_each("a.replace(day=b) | a.replace(minute=b, month=c) | a.replace(year=b)", any_time, small, small),
    *_each(
        "date(a, b, c) | date(a, day=b, month=c) | datetime(2024, 2, a, b, second=c, tzinfo=UTC)",
        *[small] * 3,
    ),
    *_each("timedelta(a, b, c) | timedelta(weeks=a, hours=b, minutes=c, milliseconds=a)", *[small] * 3),
    *_each("Decimal(a)", lambda random: random.choice([misspelled(random, numeral(random)), amount(random)])),
    *_each("a | [a, a] | str(a), f'{a}', bool(a) | -a | abs(a) | int(a) | float(a)", decimal),
    *_each(f"{COMPARED} | a + b | a - b | a * b | a / b | a += b; a | a.quantize(b)", amount, amount),
    *_each("x = {0.5: 1, 1: 2, a: 3}; [x.get(b) for _ in range(9)], x", amount, amount),
    *_each("round(a, b) | f'{a:.{b % 12}f}'", decimal, small),
    *_each(_spelled("{}(*a)", "Point Sale Slotted Loose"), lambda random: some(part)(random)[:2]),
    *_each("sum(a) | sum(a, Decimal(0)) | sum(a, 0.0)", some(amount)),
    *_each(
        "a.quantize(Decimal('0.01'), rounding=b) | a.quantize(Decimal(1), b)",
        decimal,
        lambda random: "ROUND_" + random.choice(["HALF_UP", "HALF_EVEN", "UP", "DOWN", "FLOOR", "ABOUT"]),
    ),
    *_each(_spelled("{}(a, b)", "Point Tagged Sale Slotted Loose WithMore Unusual"), part, part),
    *_each("Point(y=a, x=b), Sale(a), Point(b), Loose(a) | Frozen(y=a, x=b)", part, part),
    *_each("Sale(a, a) | Sale(Point(a, b), (b,))", part, part),
    *_each("p = Sale(a, b); [p.x, p.y, p] | p = Loose(a, b); p == p, p in [p], p == Loose(a, b)", part, part),
    *_each("p = Sale(a, b); [p, dict.fromkeys([1], p)] | p = Point(a, b); [p, p] if a else p", part, part),
    *_each("x = [a]; p = Point(x, b); x.append(1) if a else 0; p", part, part),
    *_each(
        "a | a.x | a.y | a[-1] | a[:1] | len(a) | x, y = a; y, x | [x for x in a] | tuple(a) | bool(a)",
        record,
    ),
    *_each(f"{COMPARED} | {HASHED} | a + b", record, record),
    *_each("sorted(a) | sorted(a, reverse=True) | statistics.median(a) | a.index(a[-1])", alike),
    *_each("heapq.nlargest(b, a) | heapq.nsmallest(b, enumerate(a), key=lambda x: x[1])", alike, small),
    *_each("sorted(a) | sorted(a, key=lambda x: (x % 3, x), reverse=True)", crowd),
    *_each("sorted(range(len(a)), key=lambda i: a[i], reverse=len(a) > 9)", alike),
    *_each(_spelled("statistics.{}(a)", "mean median stdev pstdev variance pvariance"), series),
    *_each("a // b | a % b | divmod(a, b) | min(a, b), max(a, b)", real, real),
    *_each(_spelled("math.{}(a)", "log log2 log10 exp sin cos radians"), real),
    *_each("a * (b % 5) | x = [[]] * (b % 5); x[0].append(1); len(x[-1])", some(small), small),
]
WAYS = [("frame", "frame"), ("objects", "writer"), ("frame", "pairs"), ("objects", "keyed frame")]


def try_case(operation, make, seed, records):
    """Assert that an operation gives the same both ways, and return how many records were compiled."""
    random = Random(f"{seed} {operation}")
    inputs = [(number, (*make(random), None, None)[:3]) for number in range(records)]
    source, collector = WAYS[seed % len(WAYS)]
    module = IMPORTS + mapper_of(operation)
    if collector == "keyed frame":
        module = module.replace("yield key, ", "yield ").rstrip() + ", key\n"
    return compare(module, inputs, source=source, collectors=[collector]).compiled


if __name__ == "__main__":
    until_s = time.monotonic() + float(sys.argv[1])
    for seed in count(int(time.time())):
        for case in CASES:
            try_case(*case, seed, 1000)
        print("seed", seed, "agrees", flush=True)
        if time.monotonic() > until_s:
            break
