import pytest

from mapreduce import BatchMapper, Mapper, TableMapper
from mapreduce.errors import SKIP_HINT
from mapreduce.formats import JsonLines
from tests.support.jobs import add, failure, run
from tests.support.programs import write


class Numbers(Mapper):
    def map(self, key, value):
        self.context.count("lines")
        yield "seen", 1
        yield "sum", int(value)


@pytest.mark.parametrize("split_size", [2, "1MB"])
def test_a_skipped_record_is_counted_and_listed_and_contributes_nothing(work, engine, split_size):
    write("in", b"1\nx\n2\n\xff\n4\n")
    result = run("in", Numbers(), add, skip_bad_records=2, split_size=split_size, cluster=engine)
    assert (dict(result), result.counters) == ({"seen": 3, "sum": 7}, {"lines": 3})
    assert result.stats["skipped_records"] == 2
    assert [note.split(":")[0] for note in result.notes] == ["Skipped in line 2", "Skipped in line 4"]
    assert "ValueError" in result.notes[0]


@pytest.mark.parametrize("split_size", [2, "1MB"])
def test_the_limit_is_for_all_tasks_together(work, split_size):
    message = failure(
        write("in", "x\n1\ny\n2\nz\n"), Numbers(), add, "out", skip_bad_records=2, split_size=split_size
    )
    assert "skip_bad_records=2" in message and "line 5" in message
    assert not (work / "out").exists()


def test_a_skip_in_a_mapper_that_holds_records_back_is_not_reported_as_the_only_loss(work, capsys):
    class Buffering(Mapper):
        def setup(self):
            self.held = []

        def map(self, key, value):
            self.held.append(value)
            return self.teardown() if len(self.held) == 3 else None

        def teardown(self):
            held, self.held = self.held, []
            return [(int(value), None) for value in held]

    write("in", "1\nx\n3\n4\n")
    (note,) = run("in", Buffering(), skip_bad_records=1, split_size="1MB").notes
    assert "If Buffering holds records back" in note
    assert "skipped 1 bad record and perhaps others" in capsys.readouterr().err
    assert "holds records" not in run("in", Numbers(), skip_bad_records=1).notes[0]
    assert "perhaps" not in capsys.readouterr().err


class Batches(BatchMapper):
    def map_batch(self, keys, values):
        return [(1 / row["n"], None) for row in values]


class Tables(TableMapper):
    def map_table(self, table):
        return table.filter([1 / n > 0 for n in table["n"].to_pylist()]) if table.num_rows else None


@pytest.mark.parametrize("mapper", [lambda _, row: [(1 / row["n"], None)], Batches(), Tables()])
@pytest.mark.parametrize("bad", ['{"n": 0}\n', "{\n"], ids=["in the mapper", "in the reader"])
def test_skipping_is_not_advised_for_an_error_on_every_record(work, mapper, bad):
    if isinstance(mapper, TableMapper):
        pytest.importorskip("pyarrow")

    def message(text):
        return failure(write("in", text), mapper, reader=JsonLines(types={"n": int}), split_size="1MB")

    assert "skip_bad_records" not in message(bad * 3)
    assert SKIP_HINT in message('{"n": 1}\n' + bad * 2)


def test_skipping_is_not_advised_for_a_name_that_does_not_exist(work):
    mapper = eval("lambda _, line: None if line.startswith('#') else misspelt(line)")
    assert "skip_bad_records" not in failure(write("in", "# a comment\na\n"), mapper, split_size="1MB")
