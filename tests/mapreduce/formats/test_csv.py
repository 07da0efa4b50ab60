import csv
import datetime
import io
from collections import namedtuple
from decimal import Decimal
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from framework.errors import TaskError
from mapreduce import Items, JobFailed, MapReduce, mapreduce
from mapreduce.formats import Csv
from mapreduce.formats.base.writer import Unwritable
from mapreduce.formats.csv import boundaries
from mapreduce.formats.streams import source
from tests.support.programs import write
from tests.support.reading import read, sweep, values, written

CLEAN = [{"a": "1", "b": "x"}, {"a": "2", "b": "y"}]


def one_pass(text, **options):
    return list(csv.reader(io.StringIO(text, newline=""), **options))


@pytest.mark.parametrize(
    "text",
    [
        'id,t\n1,"x\n2,y\n"\n3,z\n',
        'id,t\r\n1,"x\r\n2,""y""\r\n"\r\n3,5" nail\r\n4,"é,"\r\n5,""',
        '"i\nd",t\r5" nail,"a\r"\r"""","\r,"\r',
    ],
)
def test_any_split_gives_what_one_pass_gives(text):
    header, *rows = one_pass(text)
    whole = []
    read(Csv(), text, places=whole)
    for size in sweep(text):
        places = []
        assert values(Csv(), text, size, places=places) == [dict(zip(header, r, strict=True)) for r in rows]
        assert places == whole


bare = st.text('ab" ', max_size=3).filter(lambda cell: not cell.startswith('"'))
quoted = st.text('é,"\r\n', max_size=4).map(lambda cell: '"' + cell.replace('"', '""') + '"')


@settings(max_examples=100)
@given(
    st.lists(st.tuples(bare | quoted, bare | quoted, st.sampled_from(["\n", "\r\n", "\r"])), max_size=6),
    st.integers(1, 12),
    st.sampled_from([1, 3, 16, 1000]),
)
def test_random_tables_read_as_the_csv_module_reads_them(rows, split_size, chunk_bytes):
    text = "".join(f"{a},{b}{end}" for a, b, end in rows if (a + b).strip())
    with (
        mock.patch.object(source, "CHUNK_BYTES", chunk_bytes),
        mock.patch.object(boundaries, "_TAIL_CHARS", 3),
    ):
        for size in (None, split_size):
            assert values(Csv(header=False, delimiter=","), "\ufeff" + text, size) == one_pass(text)


@given(st.text('a, "\n', max_size=14), st.booleans())
def test_the_end_of_any_text_is_judged_as_the_csv_module_judges_it(text, spaced):
    for inside in (False, True):
        expected = one_pass('"x' * inside + text + "\nend\n", skipinitialspace=spaced)[-1] != ["end"]
        assert boundaries.ends_inside(text + "\n", boundaries.Dialect(",", spaced))[inside] == expected


def test_a_quote_after_the_space_of_a_spaced_file_opens_a_cell():
    text = 'a, "b\nc"\n1, "x\ny, z"\n2,  "x,"\n "3\n", 5" nail\n'
    expected = [("1", "x\ny, z"), ("2", "x,"), ("3\n", '5" nail')]
    for size in sweep(text):
        assert values(Csv(), text, size) == [{"a": a, "b\nc": b} for a, b in expected]


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_an_inch_in_the_first_row_hides_no_delimiter(delimiter):
    rows = [['5" nail', 'size (")'], ["1,5;" * (delimiter in "\t|"), "2"]]
    assert values(Csv(header=False), "\n".join(map(delimiter.join, rows))) == rows


def test_each_file_has_its_own_header(work, engine):
    write("in/1.csv", "a,b\n1,2\n")
    write("in/2.csv", "b,a\n20,10\n")
    write("in/3.csv", "a,b\n")
    write("in/4.csv", "")
    config = MapReduce(
        "in", lambda _, row: [("a", int(row["a"]))], lambda _, n: sum(n), reader=Csv(), split_size=3
    )
    assert dict(mapreduce(config, cluster=engine)) == {"a": 11}


@pytest.mark.parametrize(
    "text",
    [
        "a;b\n1;x\n2;y\n",
        "a\tb\n1\tx\n2\ty",
        "a|b\n1|x\n2|y\n",
        "sep=;\r\na;b\r\n1;x\r\n2;y\r\n",
        '\n"sep=;"\na;b\n1;x\n2;y\n',
        "sep=^^\na^b\n1^x\n2^y\n",
        '\ufeff"a","b"\r\n"1","x"\r\n"2","y"\r\n',
        "\n,\na,b\n\n1,x\n,\n  \n2,y\n\n",
        'a , b \n1 , "x"\n2 , y\n',
        "a,b,,\n1,x,,\n2,y\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(text):
    for size in sweep(text):
        assert read(Csv(), text, size) == [("f", row) for row in CLEAN]
        assert values(Csv(columns=["a", "b"]), text, size) == CLEAN


@pytest.mark.parametrize("title", ["Sales\n", "Sales,\n", "Sales,,\n"])
@pytest.mark.parametrize("delimiter", ",;|")
def test_a_title_is_named_as_the_cause_and_can_be_passed_over(title, delimiter):
    text = f"{title}\na,b\n1,x\n2,y\n".replace(",", delimiter)
    for columns in (None, ["a", "b"]):
        with pytest.raises(TaskError, match=r"(?s)line 1.*title.*skip=1"):
            read(Csv(columns=columns), text, skipped=[])
    for size in sweep(text):
        assert values(Csv(skip=1), text, size) == CLEAN


def test_lines_that_are_passed_over_may_hold_any_quotes():
    text = '\ufeff"Café\r\nby,"me" too,"\r\na,b\n1,"x\n"\n2,y\n'
    for size in sweep(text):
        assert values(Csv(skip=2), text, size) == [{"a": "1", "b": "x\n"}, {"a": "2", "b": "y"}]


def test_one_column_of_lists_is_not_taken_for_a_title():
    assert values(Csv(), "tags\na|b\nc\nd|e\n") == [{"tags": tags} for tags in ("a|b", "c", "d|e")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Sales, March\na;b\n1;2\n", "1 cell instead of 2.*skip=1"),
        ("a,b,,\n1,2,,note\n", "column 4, which has no name.*columns="),
        ('a,b\n1,"say \\"hi\\""\n', "escapes a quote"),
    ],
)
def test_a_bad_row_is_given_its_cause(text, cause):
    with pytest.raises(TaskError, match=f"(?s)line 2.*{cause}"):
        read(Csv(), text)


def test_a_backslash_may_end_a_quoted_cell():
    assert values(Csv(), 'a,b\n\n"C:\\",\\"\n') == [{"a": "C:\\", "b": '\\"'}]


def test_the_header_is_not_given_by_its_number():
    with pytest.raises(ValueError, match="True or False"):
        Csv(header=0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b,a\n1,2,3\n", "2 columns are called 'a'"),
        ("# made: today\n# by: me\na,b\n1,2\n", "skip="),
        ('Sales\n5" nail;b\n1;2\n', "skip="),
        ('a, b\n1, "x\n2, y\n', "never closed, in the row at line 2"),
        (b"PK\x03\x04\x14\x00,;\n", "workbook"),
        ("a;b,c\n1;2,3\n", "delimiter="),
        ('a,b\n1,2\n3,"x\n4,y\n', 'never closed, in the row at line 3: "3,"x"'),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "not closed at the end of its cell, in the row at line 2"),
        ("a,b\n1,2\n".encode("utf-16"), "encoding="),
        ("a,b\n1,2\n".encode("utf-16-le"), "encoding="),
    ],
)
def test_an_ambiguous_file_is_refused_even_when_records_may_be_skipped(content, cause):
    for size in sweep(content):
        with pytest.raises(TaskError, match=cause):
            read(Csv(), content, size, skipped=[])


def test_an_unclosed_quote_is_given_up_on_at_the_limit(monkeypatch):
    monkeypatch.setattr(boundaries, "MAX_LINE_CHARS", 1 << 20)
    with pytest.raises(TaskError, match="within the limit of 1 MB, in the row at line 3"):
        read(Csv(), 'a,b\n1,2\n3,"x\n' + "4,y\n" * 400_000)


def test_a_cell_may_be_large():
    assert values(Csv(), f'a,b\n1,"{"x" * 500_000}"""\n') == [{"a": "1", "b": "x" * 500_000 + '"'}]


def test_a_bad_row_is_an_error_with_its_line_or_is_skipped_and_counted(work):
    write("t.csv", b'a,b\n1,"x\n"\n2\n3,4,5\n6,\xff\n7,z\n')
    with pytest.raises(JobFailed, match=r't\.csv line 4: "2"\nThis row has 1 cell'):
        mapreduce(MapReduce("t.csv", reader=Csv(), split_size=100), cluster="inline")
    result = mapreduce(MapReduce("t.csv", reader=Csv(), skip_bad_records=3), cluster="inline")
    assert [row["a"] for _, row in result] == ["1", "7"]
    assert result.stats["skipped_records"] == 3


def test_a_short_row_and_a_long_one_do_not_cancel_out():
    skipped = []
    assert values(Csv(), "a,b\n1\n2,3,4\n", skipped=skipped) == []
    assert skipped == ['f line 2: "1"', 'f line 3: "2,3,4"']


def test_columns_can_be_named_and_names_are_only_text():
    assert values(Csv(header=False, columns=["a", "b"]), "1,x\n2,y\n") == CLEAN
    assert values(Csv(columns=["a", "b"]), "c,c\n1,x\n2,y\n") == CLEAN
    assert values(Csv(), ",x'}),path\n1,2,3\n") == [{"": "1", "x'})": "2", "path": "3"}]
    assert values(Csv(header=False, columns=["a", "b"]), "1,x,,\n2,y,,\n") == CLEAN
    with pytest.raises(TaskError, match="encoding="):
        read(Csv(columns=["a", "b"]), "c,d\n1,x".encode("utf-16"))


RUNS = ["=1+1", "@SUM(A1)", "\t=a", "-1+1", "+A1", "-2-3", "+cmd|' /C calc'!A0", "-sum (1)", "'=1", "''+A1"]
HARMLESS = [
    "+15550100",
    "+44 20 7946 0000",
    "+1 (555) 010-0100",
    "@sam",
    "+3.5",
    "-",
    "-x",
    "-1e-5",
    "'a",
    "=",
]


def test_only_text_that_a_spreadsheet_would_run_is_escaped_and_it_is_read_back():
    cells = [*RUNS, *HARMLESS, -1, Decimal("-1.10")]
    content = written(Csv(value="=v"), list(enumerate(cells)))
    stored = [row[1] for row in one_pass(content.decode())]
    assert stored == ["'=v", *(f"'{cell}" for cell in RUNS), *HARMLESS, "-1", "-1.10"]
    assert [row["=v"] for row in values(Csv(), content)] == list(map(str, cells))
    assert [row["'=v"] for row in values(Csv(escape_formulas=False), content)] == stored[1:]
    assert written(Csv(escape_formulas=False, header=False), [(1, "=a")]) == b"1,=a\n"


@pytest.mark.parametrize(
    ("writer", "pair", "expected"),
    [
        (Csv(), ("k", 1), "key,value\nk,1\n"),
        (Csv(), (("k", 2), (None, True)), "key_1,key_2,value_1,value_2\nk,2,,true\n"),
        (Csv(key=("a", "b"), value="n"), (("k", 2), [1, 2]), 'a,b,n\nk,2,"[1,2]"\n'),
        (Csv(key=None), ("k", namedtuple("P", "x y")(datetime.date(2024, 3, 1), "")), 'x,y\n2024-03-01,""\n'),
        (Csv(key="id", columns=["b", "id", "c"]), (1, {"id": 1, "b": 2}), "b,id,c\n2,1,\n"),
        (Csv(key=None, header=False, delimiter=";"), ("k", ["a;", "b"]), '"a;";b\n'),
    ],
)
def test_a_pair_becomes_a_row(writer, pair, expected):
    assert written(writer, [pair]).decode() == expected


def test_the_summary_counts_the_escaped_cells(work, capsys):
    config = MapReduce(Items(["=1", "@sam", "=2"]), output_folder="out", writer=Csv(), partitions=2)
    assert mapreduce(config, cluster="inline").stats["escaped_cells"] == 2
    assert "no spreadsheet runs them: 2" in capsys.readouterr().err


SONGS = ["Help", '"Blue" Monday', '"Unfinished song', 'Remix 12"']


@pytest.mark.parametrize(
    "songs", [SONGS, ['"Heroes"'], SONGS[:2], SONGS[2:], SONGS[2:3], [SONGS[2], "a", SONGS[3]]]
)
@pytest.mark.parametrize("layout", ["{n}\t{song}\n", "{song}\t{n}\n", "{n}|{song}\r\n"])
def test_a_file_with_no_quoting_is_read_as_it_stands_or_the_message_says_how(songs, layout):
    rows = [{"n": str(n), "song": song} for n, song in enumerate(songs)]
    text = "".join(layout.format(**row) for row in [{"n": "n", "song": "song"}, *rows])
    for size in (None, 1, 7, 20):
        with pytest.raises(TaskError, match="quote=None"):
            read(Csv(), text, size)
        assert values(Csv(quote=None), text, size) == rows


def test_tabs_with_quoting_are_still_read_and_a_doubt_can_be_settled():
    assert values(Csv(), 'a\tb\n1\t"x\ny ""z"""\n') == [{"a": "1", "b": 'x\ny "z"'}]
    assert values(Csv(), '"a"\t"b"\n"1"\t"x"\n') == values(Csv(quote='"'), 'a\tb\n1\t"x"\n') == CLEAN[:1]
    assert values(Csv(quote='"'), 'a\tb\n1\t"x\n2\ty"\n') == [{"a": "1", "b": "x\n2\ty"}]


def test_with_no_quoting_cells_are_written_as_they_stand_or_refused():
    writer = Csv(delimiter="\t", quote=None, header=False)
    assert written(writer, [(1, '"a", b')]) == b'1\t"a", b\n'
    with pytest.raises(Unwritable, match="quote=None"):
        written(writer, [(1, "a\tb")])


def test_spaces_inside_quotes_are_kept_in_a_spaced_file():
    assert values(Csv(), 'a, b\n" 1 " ,  " x""" \n') == [{"a": " 1 ", "b": ' x"'}]


def test_the_headers_of_joined_files_are_passed_over_and_counted(work):
    write("t.csv", "\ufeffa,b\r\n1,x\r\n\ufeffa,b\r\n2,y\r\na,b\r\n")
    result = mapreduce(MapReduce("t.csv", reader=Csv()), cluster="inline")
    assert ([row for _, row in result], result.stats["repeated_headers"]) == (CLEAN, 2)
    assert values(Csv(), "word\nword\n") == [{"word": "word"}]


def test_a_field_is_never_dropped():
    with pytest.raises(Unwritable, match=r"'b'.*columns="):
        written(Csv(), [(1, {"a": 1}), (2, {"b": 1})])
    with pytest.raises(Unwritable, match="also the key's column"):
        written(Csv(), [(1, {"key": 2})])


@given(st.lists(st.tuples(*[st.text("aé,;\"\r\n '=-1", max_size=3)] * 2), max_size=5))
@example([("key", "value")])
def test_what_is_written_is_read_back(pairs):
    assert [tuple(row.values()) for row in values(Csv(), written(Csv(), pairs))] == pairs
