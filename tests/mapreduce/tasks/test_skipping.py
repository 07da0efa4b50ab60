import pytest

from mapreduce import Mapper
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
