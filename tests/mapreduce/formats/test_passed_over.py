"""What a reader passes over is counted in the summary."""

import pytest

from mapreduce import MapReduce, TableMapper, mapreduce
from mapreduce.formats import Csv, JsonLines, Xml
from tests.support.programs import write

CASES = {
    "csv": (Csv(), 'a,b\r\n1,2\r\n,\r\n\r\n"",""\r\n , \r\n3,4\r\n,', 3, "empty_rows", 4),
    "one column": (Csv(), "a\n1\n\n2\n", 2, "empty_rows", 1),
    "no header": (Csv(header=False, columns=["a", "b"], skip=1), "title\n,\n1,2\n,\n", 1, "empty_rows", 2),
    "only empty rows": (Csv(header=False, columns=["a", "b"]), ",\n,\n", 0, "empty_rows", 2),
    "json": (JsonLines(types={"a": int}), '\n{"a": 1}\n \n{"a": 2}\n\n', 2, "blank_lines", 3),
}


def run(reader, mapper=None, **options):
    return mapreduce(MapReduce("in", mapper, reader=reader, **options), cluster="inline")


@pytest.mark.parametrize("split_size", [None, 3])
@pytest.mark.parametrize("case", CASES)
def test_empty_rows_and_blank_lines_are_counted_once(work, case, split_size):
    reader, content, records, stat, count = CASES[case]
    write("in", content.encode())
    result = run(reader, split_size=split_size)
    assert (len(list(result)), result.stats[stat]) == (records, count)
    (note,) = result.notes
    assert "passed over" in note and note.endswith(f": {count}")


@pytest.mark.parametrize("case", CASES)
def test_they_are_counted_for_tables_too(work, case):
    pytest.importorskip("pyarrow")

    class Same(TableMapper):
        def map_table(self, table):
            return table

    reader, content, records, stat, count = CASES[case]
    write("in", content.encode())
    result = run(reader, Same())
    assert (result.stats.get("records_read", 0), result.stats[stat]) == (records, count)


def test_a_tidy_file_gets_no_note(work):
    write("in", '{"a": NaN}\n')
    assert not run(JsonLines()).notes


def test_xml_files_without_the_tag_are_counted(work):
    write("in/a.xml", "<r><item/></r>")
    write("in/b.xml", "<r><Item/></r>")
    result = run(Xml("item"), lambda path, _: [(path, 1)])
    assert list(result) == [("in/a.xml", 1)]
    assert list(result.notes) == ["XML files that have no element with the reader's tag: 1"]
