"""The core writes a compiled function's pairs just as the writers do."""

import io
import random
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from mapreduce import MapReduce
from mapreduce.core import native
from mapreduce.formats import Csv, JsonLines, Text
from mapreduce.formats.base.writer import Unwritable
from mapreduce.formats.columns.origins import ORIGINS, Origins
from mapreduce.planning.rules import partitions, small_outputs
from mapreduce.tasks.output import batching
from mapreduce.tasks.output.joining import Joining
from tests.support.both_ways import both_ways
from tests.support.corners import NUMBERS, TEXTS
from tests.support.evaluator import Runner

CELLS = [
    *NUMBERS,
    *TEXTS,
    *(f"a{chr(code)}" for code in [*range(130), 0xD7FF, 0xD800, 0xDC80, 0xFEFF]),
    *(f"{chr(code)}1+a" for code in [*range(130), 0xA0, 0x2003, 0xFEFF]),
    *(None, True, 1e16, 1e-7, -(2**63), "key", "value", "a", 'say "x"', b"x", (1, ["é"]), [], {"a": {1: 2}}),
    *({"a": 1}, {1}, Counter("aab"), date(2027, 1, 2), datetime(2027, 1, 2, tzinfo=UTC), Decimal("-1.50")),
    Decimal("NaN"),
]
SHAPES = {
    "scalars": lambda a, b, c: (a, b),
    "tuples": lambda a, b, c: ((a, b), (c, a)),
    "dict": lambda a, b, c: (a, {"a": b, 'b,"': c}),
    "other dict": lambda a, b, c: (a, {'b,"': b, "a": c}),
}
WRITERS = [
    Text(),
    JsonLines(),
    JsonLines(key=None),
    JsonLines(value="v"),
    Csv(),
    Csv(key=None, delimiter="\t"),
    Csv(header=False, escape_formulas=False),
]


def same(key, value):
    yield key, value


def written(writer, pairs):
    stream = io.BytesIO()
    writer.write_batches(iter([pairs]), stream)
    return stream.getvalue()


def spelled(writer, first, pairs):
    """Yield each pair with its line from the core, which is empty if the core has left it to the writer."""
    out = native.PairList(1 << 20, 1000)
    out.speller = speller = writer.speller(first)
    loop = Runner(same, is_compiled=True).loop([], out)
    for pair in pairs if speller else ():
        speller.resume(out, None)
        loop.call_on([pair])
        while loop.run():
            pass
        texts = [lines.text for lines in speller.take()]
        assert len(texts) + len(out.take()) == 1
        yield pair, b"".join(texts)


@pytest.fixture(autouse=True)
def no_origins():
    token = ORIGINS.set(Origins(0, {}))
    yield
    ORIGINS.reset(token)


@pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: type(writer).__name__)
def test_a_spelled_line_is_the_writers_own(writer):
    generator, lines = random.Random(1), 0
    for shape in SHAPES.values():
        first = shape("x", "y", "z")
        pairs = [shape(*generator.sample([cell, "a", 1], 3)) for cell in CELLS]
        pairs += [other(*generator.choices(CELLS, k=3)) for other in SHAPES.values() for _ in range(50)]
        pairs += [shape(None, None, None), shape("key", "value", ""), shape("key", "a", 'b,"')]
        for pair, text in spelled(writer, first, pairs):
            if text:
                lines += 1
                assert written(writer, [first]) + text == written(writer, [first, pair]), pair
    assert lines > len(CELLS)


@pytest.mark.parametrize(
    ("writer", "first"),
    [
        (Csv(columns=["value"]), ("a", 1)),
        (Csv(quote=None), ("a", 1)),
        (Csv(), ((), 1)),
        (Csv(partition_by="other"), ("a", 1)),
        (JsonLines(), ("a", {"n": 1, "key": "a"})),
        (JsonLines(), ("a", {1: 2})),
    ],
)
def test_a_writer_that_does_more_than_spell_has_no_speller(writer, first):
    assert writer.speller(first) is None


def test_a_pair_that_cannot_be_written_is_left_to_the_writer():
    ((pair, text),) = spelled(Csv(), ("a", {"n": 1}), [("a", {"m": 1})])
    assert not text
    with pytest.raises(Unwritable):
        written(Csv(), [("a", {"n": 1}), pair])


def numbered(number, line):
    yield number % 3000, {"n": number, "text": "=A1+1" if number % 700 == 0 else line}


def renamed(key, rows):
    for row in rows:
        yield f"k{row['n']}", row


@pytest.mark.compiled
@pytest.mark.parametrize("reducer", [None, renamed])
@pytest.mark.parametrize("writer", [Text(), Csv(), JsonLines(compression="gzip")])
def test_parts_with_spelled_lines_are_joined_as_any_others(work, monkeypatch, reducer, writer):
    monkeypatch.setattr(batching, "FEW_PAIRS", 10)
    monkeypatch.setattr(small_outputs, "ONE_PART_BYTES", 0)
    monkeypatch.setattr(partitions, "default_partitions", lambda *_: 3)
    (work / "in.txt").write_text("some, words\n" * 5000)
    joins, join = [], Joining._join
    monkeypatch.setattr(Joining, "_join", lambda *given: joins.append(1) or join(*given))
    both_ways(lambda: MapReduce("in.txt", numbered, reducer, "out", writer=writer))
    assert len(joins) == 2
    assert len(list((work / "out").glob("part*"))) == 1
