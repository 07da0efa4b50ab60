"""What a dataset gives to the program: tables to look at, data frames, and a dataset that is ready."""

import gc
from datetime import date, datetime
from decimal import Decimal
from html.parser import HTMLParser
from pathlib import Path

import pytest

import mapreduce as mr


def test_show_prints_a_table_with_numbers_to_the_right(capsys):
    mr.from_items([{"name": "茶", "cents": 5}, {"name": "jam", "cents": None}, {"cents": 1400}, {}]).show(3)
    assert capsys.readouterr() == (
        "name  cents\n----  -----\n茶        5\njam    None\n       1400\n...\n",
        "",
    )
    mr.from_items([]).show()
    assert capsys.readouterr().out == "(no records)\n"


def test_show_gives_each_record_one_short_line_that_a_terminal_does_not_act_on(capsys):
    mr.from_items(["two\nlines", "\x1b[2J[bold]", "x" * 500]).show()
    assert capsys.readouterr().out.splitlines() == [
        "value",
        "-" * 60,
        r"two\nlines",
        r"\x1b[2J[bold]",
        "x" * 57 + "...",
    ]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        if text.strip():
            self.texts.append(text)


def test_a_notebook_shows_the_first_ten_records_and_their_text_stays_text():
    texts = [f"</td><script>{number}</script>&amp;" for number in range(12)]
    page = Page(mr.from_items([{"<img src=x>": text} for text in texts])._repr_html_())
    assert page.texts == ["<img src=x>", *texts[:10], "..."]
    assert "table" in page.tags
    assert not page.tags & {"script", "img"}


FULL = {
    "id": 2**53 + 1,
    "share": 0.5,
    "paid": True,
    "name": "007",
    "raw": b"\xff",
    "day": date(2026, 3, 1),
    "at": datetime(2026, 3, 1, 12, 30, 0, 5),
    "price": Decimal("1.25"),
    "sizes": [1, None],
}
TYPED = [FULL, dict.fromkeys(FULL)]


def typed(rows):
    return [[(name, type(value), value) for name, value in row.items()] for row in rows]


def test_to_arrow_keeps_types():
    pytest.importorskip("pyarrow")
    assert typed(mr.from_items(TYPED).to_arrow().to_pylist()) == typed(TYPED)
    assert mr.from_items([]).to_arrow().shape == (0, 0)


def test_to_polars_keeps_types():
    pytest.importorskip("polars")
    assert typed(mr.from_items(TYPED).to_polars().to_dicts()) == typed(TYPED)


def test_to_pandas_keeps_integers_and_bools_beside_none():
    pytest.importorskip("pandas")
    frame = mr.from_items(TYPED).to_pandas()
    assert [str(frame[name].dtype) for name in ("id", "share", "paid")] == ["Int64", "float64", "boolean"]
    assert {name: frame[name][0] for name in frame} == FULL
    assert frame.iloc[1].isna().all()


@pytest.mark.parametrize("count", [3, 1200], ids=["few", "many"])
def test_a_persisted_dataset_needs_its_input_no_more(count):
    lines = [f"{number:01000}" for number in range(count)]
    Path("lines").write_text("\n".join(lines))
    prepared = mr.read_text("lines").map(lambda line: (line, {int(line)})).persist()
    Path("lines").unlink()
    gc.collect()
    assert list(prepared) == [(line, {int(line)}) for line in lines]
    assert prepared.sort(0, reverse=True).take(1) == [(lines[-1], {count - 1})]


def test_persisted_records_stay_in_scratch_for_as_long_as_a_dataset_needs_them():
    lengths = (
        mr.from_items(range(1200)).map(lambda number: f"{number:01000}").persist(scratch="here").map(len)
    )
    gc.collect()
    assert list(Path("here").rglob("part-*"))
    assert list(lengths) == [1000] * 1200
    del lengths
    gc.collect()
    assert not list(Path("here").rglob("part-*"))


@pytest.mark.parametrize("count", [3, 30_000], ids=["few", "many"])
def test_a_persisted_dataset_keeps_the_types_of_its_columns(count):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    schema = pyarrow.schema({"id": pyarrow.int16(), "share": pyarrow.float32()})
    table = pyarrow.table({"id": range(count), "share": [0.5] * count}, schema)
    parquet.write_table(table, "in.parquet")
    prepared = mr.read_parquet("in.parquet").filter(lambda row: row["id"] > 0).persist()
    assert prepared.to_arrow() == table[1:]
    assert prepared.limit(1).persist().map_tables(lambda rows: rows).to_arrow() == table[1:2]
    wider = pyarrow.schema({"id": pyarrow.int32(), "share": pyarrow.float32()})
    assert prepared.limit(1).map_tables(lambda rows: rows.cast(wider)).persist().to_arrow().schema == wider


def test_a_column_of_two_types_is_refused_with_no_word_of_a_writer_or_a_folder():
    pytest.importorskip("pandas")
    with pytest.raises(
        mr.JobFailed, match=r'"to_pandas", making a table: .* both int64 and string'
    ) as caught:
        mr.from_items([{"a": 1}, {"a": "x"}]).to_pandas()
    assert str(caught.value).endswith("Convert or round the values first.")
