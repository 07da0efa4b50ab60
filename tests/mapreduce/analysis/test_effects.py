"""Each function is named for the answer that it must get."""

import collections
import datetime
import functools
import itertools
import json
import math
import random
import re
from collections import Counter
from importlib import import_module

import pytest

from mapreduce.analysis.effects import effects_of
from tests.support.programs import write

STOP, SEEN, TABLES, LIMIT = {"the"}, [], {"a": []}, 3
WORD, RANK, BY_KEY = re.compile(r"\w+", re.I), itertools.count(), collections.defaultdict(int)


def cleaned(word):
    return word.strip().lower()


def shared_list():
    return SEEN


def pure_words(_, line):
    return [(cleaned(word), 1) for word in WORD.findall(line) if word not in STOP and len(word) > LIMIT]


def pure_totals(key, values):
    total, seen = 0, set()
    counts = Counter()
    for value in values:
        total += math.floor(value)
        seen.add(value)
        counts.update([value])
    yield key, (total, sorted(seen, key=lambda value: -value), counts.most_common(1), STOP.copy().pop())


def pure_parsing(_, line):
    try:
        row = json.loads(line)
        row["day"] = datetime.date.fromisoformat(row["day"])
    except (KeyError, ValueError):
        return None
    return [(f"{row['day'].year}", row)]


def pure_recursion(n):
    return n if n < 2 else pure_recursion(n - 1)


def changing_a_field(_, row):
    row["price"] *= 100


def changing_by_a_helper(_, values):
    return changing_the_order(values)


def changing_the_order(values):
    values.sort()


def changing_by_another_name(_, values):
    same = values
    same += [1]


def stateful_append(_, line):
    SEEN.append(line)


def stateful_alias(_, line):
    seen = []
    if line:
        seen = SEEN
    seen += [line]


def stateful_method_as_a_value(_, lines):
    list(map(SEEN.append, lines))


def stateful_unbound_method(_, line):
    list.append(SEEN, line)


def stateful_inner(_, line):
    for each in TABLES.values():
        each.append(line)


def stateful_inside_its_own_list(_, line):
    own = [SEEN]
    own[0].append(line)


def stateful_result_of_a_helper(_, line):
    shared_list().append(line)


def stateful_default(_, line, seen=[]):  # noqa: B006
    seen.append(line)


def stateful_global(_, line):
    global LIMIT
    LIMIT = len(line)


def stateful_iterator(*_):
    return next(RANK)


def stateful_defaultdict(key, _):
    return BY_KEY[key], len(BY_KEY)


def stateful_draw(*_):
    return random.random()


def stateful_clock(*_):
    return datetime.datetime.now()


def stateful_file(name, _):
    return open(name).read()


def stateful_attribute(*_):
    stateful_attribute.calls = 1


def stateful_reflection(*_):
    globals()["LIMIT"] = 1


def stateful_dunder(_, line):
    SEEN.__iadd__([line])


@functools.cache
def stateful_wrapper(*_):
    return []


def counting():
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    return count


stateful_closure = counting()
pure_lambda, stateful_lambda = (lambda x: x + 1), (lambda x: SEEN.append(x))


@pytest.mark.parametrize(
    "name", [name for name in dir() if name.startswith(("pure", "changing", "stateful"))]
)
def test_a_function_gets_the_answer_that_it_is_named_for(name):
    effects = effects_of(globals()[name])
    assert (bool(effects.keeps_state), bool(effects.why_impure)) == {
        "pure": (False, False),
        "changing": (False, True),
        "stateful": (True, True),
    }[name.partition("_")[0]], effects


class Job:
    stop = frozenset({"the"})

    def __init__(self):
        self.least, self.rank, self.names = 2, itertools.count(), []

    def keep(self, word):
        return word not in self.stop and len(word) >= self.least

    def words(self, _, line):
        self.context.count("lines")
        return [(word, 1) for word in line.split() if self.keep(word)]

    def ranked(self, key, _):
        return next(self.rank)

    def remembering(self, key, _):
        self.last = key

    def copy(self):
        return self.names

    def by_a_method_with_a_makers_name(self, key, _):
        self.copy().append(key)

    def handing_itself_on(self, *_):
        return cleaned(self)

    def set_up_later(self, key, _):
        return self.model(key)


def test_a_method_is_judged_with_the_attributes_of_its_object():
    job, harmless = Job(), ["context.count"]
    assert effects_of(job.words, harmless).why_impure is None
    assert "self.context" in effects_of(job.words).keeps_state
    assert re.fullmatch(r"it uses self.rank on line \d+, .*", effects_of(job.ranked).keeps_state)
    for method in (
        job.remembering,
        job.by_a_method_with_a_makers_name,
        job.handing_itself_on,
        job.set_up_later,
    ):
        assert effects_of(method, harmless).keeps_state


def test_source_that_has_been_edited_since_the_import_is_not_believed(work, monkeypatch):
    monkeypatch.syspath_prepend(work)
    write("edited_later.py", "SEEN = []\ndef f(x): SEEN.append(x)\n")
    function = import_module("edited_later").f
    write("edited_later.py", "SEEN = []\ndef f(x): return x\n")
    assert "cannot be found" in effects_of(function).keeps_state
