"""Damaged bytes and unruly code give errors, never a crash, a leak or a task that cannot be stopped."""

import csv
import gc
import io
import sys
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mapreduce.core import native
from mapreduce.core.errors import BadPair, DamagedFrame
from mapreduce.core.leaves.csv import csv_rows
from mapreduce.core.leaves.text import text_lines
from tests.fuzz.damage import damaged
from tests.fuzz.targets import DELIMITERS, TARGETS, samples, without_pickle
from tests.support.programs import status_after_ctrl_c, write


@dataclass(frozen=True)
class Cell:
    content: object


class Meddler:
    """Calls a function while it is pickled, and arrives as 7."""

    def __init__(self, act):
        self.act = act

    def __reduce__(self):
        self.act()
        return int, (7,)


def frame_of(pairs):
    framer = native.Framer(1 << 20, 1 << 20, keyed=True)
    framer.add_pairs(pairs)
    return framer.take()


def written(writer):
    return [pair for _, frame in writer.take(everything=True) for pair in native.read_pairs(frame)]


def run_to_the_end(loop):
    while loop.run():
        pass


def cut(text, width, delimiter=","):
    options = {"quoted": True, "doubted": False, "padding": 0}
    return csv_rows(text, None, (), {}, delimiter=delimiter, width=width, **options)


@pytest.mark.parametrize("target", TARGETS)
def test_sound_input_with_seeded_damage_is_read_or_refused(target):
    inputs = damaged(samples(target), 15_000, [b'"', b"\r", b","])
    with without_pickle():
        for data in inputs:
            TARGETS[target](data)


@pytest.mark.parametrize(
    ("read", "data"),
    [
        (native.decode_value, native.encode_value([-300, 1.5, "é", b"b", {"a": (date.min,)}])),
        (native.decode_value, native.encode_value(2**70)),
        (native.decode_key, native.encode_key((-(2**70), 300, "a\0", (b"b",)))),
        (native.read_pairs, frame_of([(1.5, "x" * 200)])),
        (lambda frame: native.Table().add(frame), frame_of([(1.5, "x" * 200)])),
        (lambda frame: native.Merge([[frame]]), frame_of([(1.5, "x" * 200)])),
    ],
    ids=["value", "pickle", "key", "pairs", "table", "merge"],
)
def test_bytes_that_are_cut_short_anywhere_are_refused(read, data):
    read(data)
    for size in range(1, len(data)):
        with pytest.raises(DamagedFrame):
            read(data[:size])


@pytest.mark.parametrize(
    ("read", "data"),
    [
        pytest.param(native.decode_value, b"\x08\x01" * 100_000 + b"\0", id="deep value"),
        pytest.param(native.decode_key, b"\x40" * 100_000 + b"\0" * 100_000, id="deep key"),
        pytest.param(native.decode_value, b"\x07" + b"\xff" * 8 + b"\x3f", id="huge count"),
        pytest.param(native.decode_key, b"\x29" + b"\xff" * 8, id="huge integer"),
        pytest.param(native.decode_value, b"\x03" + b"\x80" * 10 + b"\0", id="long varint"),
        pytest.param(native.decode_value, b"\x0c\0", id="unknown tag"),
        pytest.param(native.decode_value, b"\0\0", id="bytes left over"),
        pytest.param(native.read_pairs, b"\x02\x01\x00\x01\x00", id="no count"),
    ],
)
def test_bytes_that_no_encoder_writes_are_refused(read, data):
    with pytest.raises(DamagedFrame):
        read(data)


cells = st.lists(st.sampled_from('a ,;"\r\n\0é€😀'), max_size=4).map("".join)


@given(
    st.lists(st.tuples(cells, cells.map("x{}".format), cells), min_size=1, max_size=4),
    st.sampled_from(DELIMITERS),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_the_tokeniser_takes_all_that_csv_writes_and_reads_it_as_csv_does(table, delimiter, quoting):
    csv.writer(text := io.StringIO(newline=""), delimiter=delimiter, quoting=quoting).writerows(table)
    assert [tuple(row) for _, row in cut(text.getvalue(), 3, delimiter)] == table


@pytest.mark.parametrize("text", ["a\n", "a,b,c\n", 'a,"b\n', 'a,"b"c\n', "a,b", "a,b\n\n", " , \n", '"', ""])
def test_the_tokeniser_leaves_irregular_rows_to_csv(text):
    assert cut(text, 2) is None


def test_a_pair_that_fails_halfway_leaves_nothing_behind():
    writer = native.Writer(1, 1 << 10)
    for number, bad in enumerate([(("a", []), 1), ("a", [1, Meddler(lambda: 1 / 0)]), "ab", ("a", 1, 2)]):
        with pytest.raises(BadPair):
            writer.add_pairs([("a", number), bad])
    assert (written(writer), writer.pairs) == ([("a", number) for number in range(4)], 4)


def test_a_loop_goes_on_after_a_record_that_raises():
    def inverse(key, number):
        yield key, "before"
        yield key, 1 / number

    loop = native.Loop(writer := native.Writer(1, 1 << 10), inverse)
    loop.call_on([("k", 1), ("k", 0), ("k", 2)])
    with pytest.raises(ZeroDivisionError):
        run_to_the_end(loop)
    assert loop.index == 1
    run_to_the_end(loop)
    assert [value for _, value in written(writer)] == ["before", 1.0, "before", "before", 0.5]


def test_a_list_of_pairs_may_be_emptied_while_it_is_taken():
    def emptied(*_):
        pairs = []
        pairs += [(f"key {n}", [Meddler(pairs.clear), f"value {n}"]) for n in range(3)]
        return pairs

    loop = native.Loop(writer := native.Writer(1, 1 << 10), emptied)
    loop.call_on([(0, 0)])
    run_to_the_end(loop)
    assert written(writer) == [("key 0", [7, "value 0"])]


def test_a_pair_may_be_emptied_while_its_key_is_read():
    class Emptying(Fraction):
        @property
        def numerator(self):
            pair.clear()
            return 1

        def __reduce__(self):
            return int, (1,)

    pair, writer = [Emptying(1), ["value"] * 3], native.Writer(1, 1 << 10)
    writer.add_pairs([pair])
    assert written(writer) == [(1, ["value"] * 3)]


@pytest.mark.parametrize("kind", [list, dict])
def test_a_value_that_changes_while_it_is_encoded_still_makes_a_sound_frame(kind):
    class Emptying:
        @property
        def __dict__(self):
            value.clear()
            return {"a": 1}

    value, writer = [Emptying(), ["x"], ["y"]], native.Writer(1, 1 << 10)
    value = value if kind is list else dict(enumerate(value))
    with suppress(RuntimeError):  # as Python says of a dict that changes in a loop over it
        writer.add_pairs([("k", value)])
    assert written(writer) == ([("k", [])] if kind is list else [])


def test_nothing_leaks_on_good_paths_or_bad():
    text, row = "text " * 3, {"name": [1.5, 2**40]}
    pairs = [(text, row), ((text, 2**70, b"\0"), Cell(row)), (Cell(text), 2**70), (0.1, date.max), (text, 1)]

    def work():
        writer, table, held = (
            native.Writer(2, 1 << 12, route=lambda _: 1),
            native.Table(),
            native.PairList(1 << 20, 9),
        )
        loop = native.Loop(writer, lambda *_: pairs)
        loop.call_on([(text, row)])
        run_to_the_end(loop)
        ((_, frame),) = writer.take(everything=True)
        table.add(frame)
        runs = [list(table.in_order(lambda keys: range(len(keys))).frames(50)) for _ in range(2)]
        loop = native.Loop(held, lambda _, values: values, is_reducer=True)
        loop.call_on(native.Groups(native.Merge(runs, repr), 1 << 20))
        run_to_the_end(loop)
        text_lines(held.take(), lambda cells: b"?\n" * len(cells), lambda *_: b"?")
        assert len(list(cut('ab,"c""é"\n' * 2, 2))) == 2
        for bad in [((text, row), text), (text, row, row)]:
            with suppress(BadPair):
                writer.add_pairs([bad])
        for size in range(1, len(frame), 9):
            with suppress(DamagedFrame):
                native.read_pairs(frame[:size])
        with without_pickle():
            for sample in sound:
                TARGETS["decoders"](sample)

    def census(rounds):
        for _ in range(rounds):
            work()
        gc.collect()
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()  # They keep the names of attributes.
        return sys.getallocatedblocks(), [sys.getrefcount(each) for each in (text, row, pairs, Cell)]

    sound, rounds = [sample for sample in samples("decoders") if len(sample) < 200][::4], 60
    (blocks_before, references_before), (blocks_after, references_after) = census(rounds), census(rounds)
    assert references_after == references_before
    assert blocks_after - blocks_before < rounds // 2


@pytest.mark.parametrize("engine", ["inline", "local"])
def test_ctrl_c_stops_a_task_in_which_no_python_runs(work, engine):
    program = """
        import itertools, signal, sys
        from mapreduce import Items, MapReduce, mapreduce

        def endless(*_):
            print("started", flush=True)
            return itertools.repeat(("k", 1))

        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
        try:
            mapreduce(MapReduce(Items([0]), endless, lambda _, values: 0), cluster=sys.argv[1])
        except KeyboardInterrupt:
            sys.exit(130)
    """
    assert status_after_ctrl_c(write("job.py", program), engine) == 130
