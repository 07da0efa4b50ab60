"""BatchMapper."""

import pytest

from mapreduce import BatchMapper, Items, Mapper, MapReduce
from mapreduce.formats import Csv, JsonLines, Lines, Reader, WholeFile
from mapreduce.planning.batches import packed_split_bytes
from tests.support.jobs import add, failure, run
from tests.support.programs import write

pytestmark = pytest.mark.usefixtures("work")


class Sizes(BatchMapper):
    batch_size = 64

    def map_batch(self, keys, values):
        return [(len(values), 1)]


class Numbers(BatchMapper):
    batch_size = 16

    def map_batch(self, keys, values):
        values.reverse()  # The lists are its own.
        for value in reversed(values):
            self.context.count("seen")
            yield int(value["n"] if isinstance(value, dict) else value), None


class OwnReader(Reader):
    def read(self, stream, path):
        return enumerate(stream.read().decode().split())


def test_batches_fill_across_files_and_each_record_knows_its_file():
    class Places(BatchMapper):
        batch_size = 4

        def map_batch(self, keys, values):
            for path, number, line in zip(self.context.paths, keys, values, strict=True):
                yield f"{path}:{number}", (line, len(values))

    for name in "abc":
        write(f"in/{name}", f"{name}1\n{name}2\n{name}3\n")
    result = run("in", Places())
    places = [(name, number) for name in "abc" for number in (1, 2, 3)]
    sizes = [4] * 8 + [1]
    assert list(result) == [
        (f"in/{a}:{n}", (f"{a}{n}", size)) for (a, n), size in zip(places, sizes, strict=True)
    ]
    assert result.stats["records_read"] == 9


def test_small_inputs_are_packed_so_that_batches_fill():
    for number in range(130):
        write(f"in/{number:03}", "a line\n")
    for source, reader in [("in", Lines()), ("in", WholeFile()), (Items(range(130)), None)]:
        sizes = dict(run(source, Sizes(), add, reader=reader))
        assert sizes == {64: 2, 2: 1}


def test_packing_leaves_no_slot_idle_that_could_have_a_full_batch():
    assert [1200 // packed_split_bytes(1200, batches, 4) for batches in (0.5, 3, 5, 40)] == [1, 3, 4, 8]


@pytest.mark.parametrize(
    ("reader", "head", "line", "place"),
    [
        (Lines(), "", "{}", 'in/1 line 2: "x"'),
        (Csv(), "n\n", "{}", 'in/1 line 3: "x"'),
        (JsonLines(), "", '"{}"', "in/1 line 2"),
        (OwnReader(), "", "{}", "in/1 record 2"),
    ],
)
def test_a_failing_batch_is_narrowed_down_to_its_record(reader, head, line, place):
    for number in range(8):
        cells = ["x" if n in (4, 20) else n for n in range(3 * number, 3 * number + 3)]
        write(f"in/{number}", head + "".join(f"{line.format(cell)}\n" for cell in cells))
    message = failure("in", Numbers(), reader=reader)
    assert message.startswith(f"Job failed in map, at {place}")
    assert "invalid literal" in message

    result = run("in", Numbers(), reader=reader, skip_bad_records=2)
    assert [n for n, _ in result] == [n for n in range(24) if n not in (4, 20)]
    assert (result.counters, result.stats["skipped_records"]) == ({"seen": 22}, 2)
    assert result.notes[0].startswith(f"Skipped {place}")
    assert "more than skip_bad_records=1" in failure("in", Numbers(), reader=reader, skip_bad_records=1)


def test_a_record_keeps_its_place_after_the_reader_has_gone_on():
    class Large(Numbers):
        batch_size = 1000

    write("in", "1\n" * 7 + "x\n" + "1\n" * 900)
    assert failure("in", Large(), reader=OwnReader()).startswith("Job failed in map, at in record 8\n")


def test_no_record_is_blamed_for_a_batch_that_is_too_large():
    class Greedy(Sizes):
        def map_batch(self, keys, values):
            if len(values) > 40:
                raise RuntimeError("too many at once")
            return zip(keys, values, strict=True)

    message = failure(Items(range(64)), Greedy())
    assert "the batch of 64 records that begins at item 1" in message
    assert "lower batch_size" in message
    assert len(list(run(Items(range(64)), Greedy(), skip_bad_records=1))) == 64


def test_parse_sees_its_file_and_teardown_may_emit():
    class Tagged(BatchMapper):
        batch_size = 3

        def parse(self, lines):
            return ((self.context.path, line) for line in lines)

        def map_batch(self, keys, values):
            return zip(keys, values, strict=True)

        def teardown(self):
            yield "end", None

    write("in/a", "1\n2\n")
    write("in/b", "3\n4\n")
    assert list(run("in", Tagged())) == [
        *zip(["in/a"] * 2 + ["in/b"] * 2, "1234", strict=True),
        ("end", None),
    ]


def test_mistakes_are_named():
    class Misspelt(BatchMapper):
        def mapbatch(self, keys, values): ...

    class Empty(Sizes):
        batch_size = 0

    class OnePath(BatchMapper):
        def map_batch(self, keys, values):
            return [(self.context.path, 1)]

    class NoPairs(BatchMapper):
        def map_batch(self, keys, values):
            return values

    with pytest.raises(TypeError, match=r"defines no map_batch\(\)"):
        MapReduce("in", Misspelt())
    with pytest.raises(ValueError, match="batch_size must be a whole number from 1, not 0"):
        MapReduce("in", Empty())
    assert "use context.paths" in failure(Items([1, 2]), OnePath())
    assert "expected a (key, value) pair" in failure(Items([1, 2]), NoPairs(), skip_bad_records=5)


def test_the_halves_of_a_batch_get_its_records_as_they_were_read():
    class Cents(BatchMapper):
        def map_batch(self, keys, rows):
            for row in rows:
                row["price"] *= 100
            return [(key, row["price"] + 0) for key, row in zip(keys, rows, strict=True)]

    rows = [{"price": 1}, {"price": 1}, {"price": 1}, {"price": "bad"}]
    assert dict(run(Items(rows), Cents(), skip_bad_records=1)) == {1: 100, 2: 100, 3: 100}


@pytest.mark.parametrize(
    ("hook", "stray"), [("setup_process", "map_batch"), ("setup", "mapp"), ("parse", "mapp")]
)
def test_a_mapper_with_a_method_that_nothing_calls_and_no_map_is_refused(hook, stray):
    base = type("Base", (Mapper,), {stray: lambda *_: None})
    with pytest.raises(TypeError, match=rf"Typo defines {stray}\(\) but no map\(\)"):
        run(Items([1]), type("Typo", (base,), {hook: lambda *_: None})())
