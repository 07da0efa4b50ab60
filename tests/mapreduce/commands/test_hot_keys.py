"""`br` and Streaming name the key that a reduce task has too much of."""

import random
import re

import pytest

from framework.plan import HotKey
from mapreduce.client import history
from tests.support.programs import write

STREAMING = ("streaming", "-input", "in", "-output", "out")
BY_SECOND_FIELD = (
    "-Dstream.num.map.output.key.fields=2",
    "-Dmapreduce.job.output.key.comparator.class=KeyFieldBasedComparator",
    "-Dmapreduce.partition.keycomparator.options=-k2,2nr",
)


def skewed(hot, other, *, hot_lines=9000, other_lines=1000):
    """Write an input in which no two lines are alike, unless a template has no blank to fill."""
    lines = [hot.format(number) for number in range(hot_lines)]
    lines += [other.format(number) for number in range(other_lines)]
    random.Random(0).shuffle(lines)
    write("in", "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))


def load_of(ran):
    """Return the lines and the hot keys that a job's reduce tasks have reported."""
    view = history.recall(re.search(r"Job (\w+) runs", ran.err)[1]).view
    attempts = [attempt for attempt in view.attempts if attempt.stage == "reduce"]
    return sum(each.pairs for each in attempts), [key for each in attempts for key in each.hot_keys]


@pytest.mark.parametrize(
    ("options", "hot", "other", "shown"),
    [
        ((), "the {}", "the{} x", "'the'"),
        ((), "wörd", "w{}", "'wörd'"),
        (("-c", 2), "{} /home", "a /{}", "'/home'"),
        (("-c", 2), "{}", "a {}", "''"),
        (("-c", 2, "--separator", ","), "{}, a b,c", "a,{}", "' a b'"),
        (("--reverse",), "the {}", "the{} x", "'the'"),
        (("--unique",), "the {}", "the{} x", "'the'"),
        (("-n",), "-2.5 {}", "{} x", "'-2.5'"),
        (("-n", "--reverse"), "-2.5 {}", "{} x", "'-2.5'"),
        (("-S", "1M"), "the {}", "the{} x", "'the'"),
        ((), "\x1b[2J\udcff {}", "w{}", "'\\x1b[2J\ufffd'"),
        ((), "x" * 2000 + " {}", "w{}", f"'{'x' * 59}..."),
    ],
    ids=lambda value: str(value)[:12].encode("ascii", "replace").decode(),
)
def test_br_counts_a_hot_key_and_shows_it_as_text(fm, options, hot, other, shown):
    skewed(hot, other)
    lines, (key,) = load_of(fm("sort", "-i", "in", "-o", "out", "--partitions", 3, *options))
    assert (lines, key.key) == (10_000, shown)
    assert 8990 <= key.pairs <= 9000


@pytest.mark.parametrize(
    ("options", "hot", "shown"),
    [
        (("-reducer", "wc -l"), "the cat\t{}", "'the cat'"),
        (("-numReduceTasks", 3), "wörd", "'wörd'"),
        (BY_SECOND_FIELD, "a\t7\t{}", r"'a\t7'"),
    ],
)
def test_streaming_counts_a_hot_key_and_shows_it_as_text(fm, options, hot, shown):
    skewed(hot, "w{}\t1")
    lines, (key,) = load_of(fm(*STREAMING, *options))
    assert (lines, key.key) == (10_000, shown)
    assert 8990 <= key.pairs <= 9000


def test_a_hot_key_is_found_wherever_it_is_among_many_others(fm):
    others = "".join(f"w{number} x\n" for number in range(50_000))
    write("in", "first 1\n" * 8000 + others + "".join(f"last {number}\n" for number in range(4000)))
    _, (first, last) = load_of(fm("sort", "-i", "in", "-o", "out", "--partitions", 1))
    assert first == HotKey("'first'", 8000)
    assert last.key == "'last'" and last.pairs == pytest.approx(4000, abs=100)


def test_a_large_partition_is_estimated_well_even_if_its_lines_have_a_period(fm):
    write("in", "".join(f"a{number} x\nhot {number}\n" for number in range(100_000)))
    lines, (key,) = load_of(fm("sort", "-i", "in", "-o", "out", "--partitions", 1))
    assert (lines, key.key, key.pairs) == (200_000, "'hot'", pytest.approx(100_000, rel=0.04))


def test_no_key_is_hot_if_all_are_rare_or_a_combiner_has_taken_the_repeats(fm):
    skewed("a{}", "b{}")
    assert load_of(fm("sort", "-i", "in", "-o", "sorted")) == (10_000, [])
    skewed("the", "w{}")
    lines, hot_keys = load_of(fm(*STREAMING, "-combiner", "uniq"))
    assert lines < 1100 and hot_keys == []


@pytest.fixture
def holdup(fm, monkeypatch):
    """Runs a job with one hot key, and returns the two lines of its summary that name a holdup."""
    monkeypatch.setattr("framework.tracker.slots.Slots.total", 2)
    for threshold in "MIN_S", "MIN_SHARE":
        monkeypatch.setattr(f"framework.tracker.holdups.{threshold}", 0)
    skewed("the\t{}", "w{}\t1")

    def run(*arguments):
        summary = fm(*arguments, "sh -c 'sleep 0.3; wc -l'").err.partition("succeeded")[2]
        return re.search(r"(Held up .*)\n(.*)", summary).groups()

    return run


@pytest.mark.parametrize("arguments", [("sort", "-i", "in", "-r"), (*STREAMING, "-reducer")])
def test_the_summary_names_the_key_that_held_the_job_up(holdup, arguments):
    cause, _ = holdup(*arguments)
    assert cause.endswith("reduce task 0, where the key 'the' has 90 % of the stage's pairs.")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(("sort", "-i", "in", "-r"), "another column with -c"), ((*STREAMING, "-reducer"), "Add a -combiner")],
)
def test_the_remedy_fits_the_command_line(holdup, arguments, words):
    _, remedy = holdup(*arguments)
    assert words in remedy and "Sum()" not in remedy
