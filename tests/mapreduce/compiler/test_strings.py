"""The evaluator changes, tests and formats strings as CPython does.

`FORMAT_CASES=1000000` tries more random specs and numbers.
"""

import os
from itertools import product
from random import Random

import pytest

from tests.support.corners import NUMBERS, PARTS, TEXTS, special_characters
from tests.support.evaluator import compare
from tests.support.operations import mapper_of

CASES = int(os.environ.get("FORMAT_CASES", "4000"))
BATCH = 20_000  # The pairs of many more would fill the collector.
FORMAT_PARTS = [
    ["", "", "", "", "<", ">", "^", "=", "*<", "0>", "0=", "é^", "<<", "\0>"],
    ["", "", "", "", "", "+", "+", "-", " ", "z", "#"],
    ["", "", "", "0"],
    ["", "", "1", "6", "11", "08", "1001"],
    ["", "", "", ",", ",", "_"],
    ["", "", "", "", ".0", ".1", ".2", ".2", ".3", ".15", ".16", "."],
    ["", "", "d", "d", "f", "f", "f", "%", "s", "g", "x", "ff", "\0"],
]
PERCENT_PARTS = [["%", "é%", "%%%"], ["", "", "", "-", "+", "0", "-0", "0+", "(a)"], *FORMAT_PARTS[3:]]


def finished(operation, operands):
    """Compare an operation both ways, and return the share of its records that the evaluator has finished."""
    records = [(0, (*each, None, None)[:3]) for each in operands]
    batches = (records[start : start + BATCH] for start in range(0, len(records), BATCH))
    shares = [compare(mapper_of(operation), batch, collectors=["pairs"]) for batch in batches]
    return sum(share.compiled for share in shares) / len(records)


def value_from(random):
    whole = random.randrange(10 ** random.randrange(1, 18)) * random.choice([1, -1])
    return random.choice(
        [
            whole,
            whole / 10 ** random.randrange(20),
            random.randrange(-2000, 2000) / random.choice([8, 200, 1000, 2000]),
            random.random() * 10 ** random.randrange(-6, 17),
            random.choice(NUMBERS),
            random.choice([*TEXTS, None]),
        ]
    )


def test_random_numbers_are_shown_exactly():
    random = Random(1)
    values = [(value_from(random),) for _ in range(CASES)]
    assert finished("str(a), f'{a}', '%s' % a", values) > 0.9
    assert finished("f'{a:.2f} {a:,.0f} {a:.1%}', '%.3f' % a", values) > 0.7


@pytest.mark.parametrize(("operation", "parts"), [("format(a, b)", FORMAT_PARTS), ("b % a", PERCENT_PARTS)])
def test_random_specs_are_exact(operation, parts):
    random = Random(2)
    cases = [(value_from(random), "".join(map(random.choice, parts))) for _ in range(CASES)]
    assert finished(operation, cases) > 0.1


@pytest.mark.parametrize(
    "operation",
    [
        *("'{} é {:>4}{{'.format(a, b)", "'{1}{0}{x:3}{1}'.format(a, b, x=a)", "'{!r}{:{}}'.format(a, b, 3)"),
        *(
            "'{0}{}'.format(a, b)",
            "'{}{}'.format(a)",
            "'{x}'.format(a)",
            "'{'.format(a)",
            "'{0[0]}'.format(a)",
        ),
        *("'%s-%3s' % (a, b)", "'%s' % (a, b)", "'%s %s' % a", "'' % a", "'%' % a"),
        *("a.ljust(b)", "a.rjust(b, '*')", "a.rjust(b, 'é')", "a.zfill(b)"),
    ],
)
def test_templates_and_padding_are_exact(operation):
    values = ["", "-", "+1", "é", "abcdef", 0, 4, -1, 2.5, True, None, (), (1, 2), [1], {"x": 1}]
    finished(operation, product(values, values))


@pytest.mark.parametrize(
    "operation",
    [
        "[(x.casefold(), x.lower(), x.upper(), x.title(), x.capitalize()) for x in (a, b)]",
        "b.isspace(), b.isdecimal(), b.isnumeric(), b.isupper(), b.islower(), a.isupper(), a.islower()",
        "a.splitlines(), (b + '\\r\\n' + b + '\\n').splitlines(), a.find('B'), a.rfind('a'), a.rindex(b)",
        "a.translate(str.maketrans('aé', 'b\\0', ',.²')), a.translate(str.maketrans('²B', '2c', 'a\\xa0'))",
    ],
    ids=["case", "kinds", "lines and positions", "translation"],
)
def test_every_special_character_is_exact_and_stays_compiled(operation):
    characters = [*map(chr, range(256)), *special_characters(), "\ud800", "\U0010ffff", "Σ", ""]
    texts = [(f"{each}a{each}{each}Bcd efΣghi{each}".replace("Σ", each), each) for each in characters]
    assert finished(operation, texts) == 1


def test_unescaping_is_exact():
    records = [(0, (text, None, None)) for text in ("", "é<", "&lt;", "a&", None)]
    assert (
        compare("import html\n" + mapper_of("html.unescape(a)"), records, collectors=["pairs"]).compiled == 4
    )


def test_any_table_translates_exactly():
    replacements = [None, "", "x", "\0", "é", "xy", 0, 65, 233, -1, True, 1.0]
    tables = [{key: each} for key in (97, 233, -1, "a", True) for each in replacements]
    assert finished("a.translate(dict(b))", product(["", "a\1é😀éa"], tables))


def test_the_last_part_is_found_exactly():
    assert finished("a.rfind(b), a.find(b), a.rindex(b)", product(TEXTS, [*PARTS, None]))
