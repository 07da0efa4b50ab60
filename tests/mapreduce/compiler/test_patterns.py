"""The evaluator's matcher gives what `re` does.

`PATTERN_SEEDS=100000` tries more random patterns, and `PATTERN_SEEDS=512:513` only the one with that number.
"""

import gc
import os
import re
import weakref
from collections import Counter
from random import Random

import pytest

from mapreduce.core import patterns
from mapreduce.tasks.calling import races
from tests.support.evaluator import COLLECTORS, Runner, compare
from tests.support.operations import mapper_of
from tests.support.patterns import USES, compare_with_re, records_from

_FIRST, _, _END = os.environ.get("PATTERN_SEEDS", "300").rpartition(":")
SEEDS = range(int(_FIRST or 0), int(_END))
TEXTS = 5


def finished(operation, *operands, constants=""):
    """Compare an operation both ways on each of some values of `a`. Return how many stayed compiled."""
    records = [(0, (each, None, None)) for each in operands]
    return compare(constants + "\n" + mapper_of(operation), records, collectors=["pairs"]).compiled


def is_matched_natively(pattern, text):
    """Tell by a use of the match that only one of `re` allows."""
    return not finished("PATTERN.search(a).pos", text, constants=f"PATTERN = re.compile({pattern!r})")


def test_random_patterns_are_exact_and_most_are_translated():
    translated = 0
    for seed in SEEDS:
        records = records_from(Random(seed), TEXTS)
        compare_with_re(records)
        translated += patterns.translate(records[0][1][0]) is not None
    assert len(SEEDS) < 100 or translated > 0.7 * len(SEEDS)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r'(?P<ip>\S+) \[([^\]]+)\] "(?:GET|POST) (.*?)" (\d{3})(?: (\d+|-))?$', '::1 [é] "GET /" 200'),
        (r"\b(?:\d{1,3}\.){3}\d{1,3}\b", "from 10.0.0.255."),
        (r"(?i)(?<=[.!?])\s+(?!and)", "One. Two"),
        (r'"((?:[^"\\]|\\.)*)"', '"' + r"a\"" * 2000 + '"'),
        (r"[\w.]+@\w+", "a" * 1000 + " a@b"),
    ],
    ids=["a log", "an address", "sentences", "a long string", "a long word"],
)
def test_usual_patterns_need_no_help_from_re(pattern, text):
    assert is_matched_natively(pattern, text)
    compare_with_re([(use, (re.compile(pattern), text, r"\g<0>", 0)) for use in range(USES)])


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"(?:a|.b)*c", "a" * 3000 + "c"),
        (r"(?:a+)+b", "a" * 17 + " ab"),
        (r"(?:(?=(?:a|a)*b)a|.)c", "a" * 16 + "c"),
    ],
    ids=["stack", "work", "work in a lookahead"],
)
def test_a_search_that_backtracks_too_much_is_left_to_re(pattern, text):
    assert not is_matched_natively(pattern, text)
    compare_with_re([(use, (re.compile(pattern), text, "-", 0)) for use in range(USES)])


@pytest.mark.parametrize(
    "operation",
    [
        r"re.findall('[a-c]', a, re.I), re.findall('^.', a, flags=re.M | re.S), re.findall(SOURCE, a)",
        r"re.sub(r'(\w)(\w)', r'\2\1', a, count=1), re.subn('b', '', a), re.split(' ', a, maxsplit=1)",
        r"[m.group(1, 'x', 0) for m in re.finditer(r'(\w)(?P<x>b)?', a)], re.compile('b', re.I).findall(a)",
        r"[bool(re.search(each, a)) for each in ('b', '^b', PATTERN)], re.split(PATTERN, a)",
        r"re.sub(r'\w', twice, a), re.sub(r'(\w)\1', lambda m: m[1], a), PATTERN.sub(twice, a)",
        r"re.findall(rb'\w', a.encode()), PATTERN.search(a, 1) is None, PATTERN.findall(string=a)",
    ],
    ids=["flags", "limits", "groups", "values", "functions", "left to re"],
)
def test_each_way_to_call_re_stays_compiled(operation):
    constants = "SOURCE = 'b+'\nPATTERN = re.compile(SOURCE)\ndef twice(match):\n    return match[0] * 2\n"
    assert finished(operation, "", "ab Abb\nçB c", constants=constants) == 2


@pytest.mark.parametrize(
    "operation",
    [
        *(
            f"re.match('(a)', a){use}"
            for use in ("[2]", "[-1]", "['']", "[True]", ".start('x')", ".lastindex")
        ),
        *("re.match('(', a)", "re.sub('a', lambda m: None, a)", "re.sub('a', lambda m: 1, a)"),
        *("str(re.match('a', a))", "re.match('a', a) == None", "re.match('a', a, re.L)", "re.match(a, 1)"),
        "re.findall('a(b){0}', a)",
    ],
)
def test_an_odd_use_does_what_it_does_in_python(operation):
    finished(operation, "a", "b")


def test_translating_many_patterns_does_not_lose_the_race_against_python():
    rules = [re.compile("|".join(f"{rule}-{word}x" for word in range(50))) for rule in range(20)]
    race = races.Races(None, None, Counter(), is_reducer=False)
    runner = Runner(lambda _, line: [(line, 1) for rule in rules if rule.match(line)], is_compiled=True)
    loop = runner.loop([(0, "3-7x")], COLLECTORS["pairs"]())
    race.begin_record()
    loop.run()
    race.end_record()
    assert runner.share.compiled == 1 and not race.is_behind()


def test_a_tree_that_is_not_recognised_is_left_to_re(monkeypatch):
    pattern = re.compile("a+")
    ((operator, argument),) = re._parser.parse("a+")
    monkeypatch.setattr(re._parser, "parse", lambda *_: [(operator, (*argument, "new"))])
    assert patterns.translate(pattern) is None


def test_a_translation_lasts_only_as_long_as_its_pattern():
    for number in range(20):  # A later pattern often gets the address of an earlier one.
        pattern = re._compiler.compile(f"a{{{number}}}")
        compare_with_re([(3, (pattern, "a" * 20, "", 0))])
        watch = weakref.ref(pattern)
        del pattern
    compare_with_re([(3, (re.compile("b"), "", "", 0))])
    gc.collect()
    assert watch() is None
