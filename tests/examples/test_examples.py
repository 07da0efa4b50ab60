"""Each example, run as the manual says."""

import csv
import io
import json
import math

import pytest

from tests.support.programs import REAL_DATA, ROOT, needs_real_data, parts, python, rows, write

pytestmark = pytest.mark.usefixtures("work")


def run(name, source, *more):
    python(ROOT / "examples" / f"{name}.py", source, "out", *more)


def tables():
    return {name: list(csv.DictReader(io.StringIO(part.decode()))) for name, part in parts("out").items()}


def test_words_are_counted_into_a_file_for_each_range_of_letters():
    write("in.txt", 'Eve, "fig" nut; Owl! sun? Tea zoo: eve. 42 élan\n')
    run("wordcount_by_letter", "in.txt")
    assert parts("out") == {
        "part-a2e": b"eve\t2\n",
        "part-f2n": b"fig\t1\nnut\t1\n",
        "part-o2s": b"owl\t1\nsun\t1\n",
        "part-t2z": b"tea\t1\nzoo\t1\n",
        "part-_default": "42\t1\nélan\t1\n".encode(),
    }


@needs_real_data
def test_the_books_by_letter_give_the_published_counts():
    run("wordcount_by_letter", REAL_DATA / "books")
    assert (len(rows("out")), sum(int(count) for _, count in rows("out"))) == (36_838, 467_880)
    assert b"\nburied\t20\n" in parts("out")["part-a2e"]


def test_the_inverted_index_lists_each_file_once_and_in_order():
    write("site/b.html", "<p>Red <b>fo</b>x</p><p>red</p><script>hidden()</script>")
    write("site/a.html", "<h1>red</h1>hen")
    run("inverted_index", "site")
    assert {word: json.loads(paths) for word, paths in rows("out")} == {
        "fox": ["site/b.html"],
        "hen": ["site/a.html"],
        "red": ["site/a.html", "site/b.html"],
    }


@needs_real_data
def test_the_index_of_a_real_page_has_its_text():
    run("inverted_index", REAL_DATA / "elemtree.html")
    assert "fredrik" in dict(rows("out"))


def test_each_county_has_a_file_in_numeric_order():
    write("in.csv", "id,county,eq_site_limit\n1,A,100\n2,B,5\n3,A,9.5\n4,A,-1\n")
    run("secondary_sort", "in.csv")
    assert parts("out") == {
        "part-A.csv": b"id,county,eq_site_limit\n4,A,-1\n3,A,9.5\n1,A,100\n",
        "part-B.csv": b"id,county,eq_site_limit\n2,B,5\n",
    }


@needs_real_data
def test_the_insurance_sample_is_sorted_with_every_cell_unchanged():
    run("secondary_sort", source := REAL_DATA / "insurance_sample.csv")
    with source.open(newline="") as file:
        expected = {}
        for row in sorted(csv.DictReader(file), key=lambda row: float(row["eq_site_limit"])):
            expected.setdefault(row["county"], []).append(row)
    found = tables()
    assert (len(found), len(found["part-CLAY COUNTY.csv"])) == (67, 363)
    assert {table[0]["county"]: table for table in found.values()} == expected


def test_the_join_keeps_an_order_whose_customer_is_unknown():
    write("shop/orders.csv", "order,customer,amount\n1,c2,5\n2,c1,7\n3,c9,1\n4,c2,2\n")
    write("shop/customers.csv", 'customer,name\nc1,"Ash, Ltd"\nc2,Birch\nc3,Cedar\n')
    run("join", "shop")
    assert parts("out") == {
        "part-00000.csv": b"customer,name,order,amount\n"
        b'c1,"Ash, Ltd",2,7\nc2,Birch,1,5\nc2,Birch,4,2\nc9,,3,1\n'
    }


def test_tf_idf_weighs_rare_words():
    write("in/a", "the cat\ncat sat\n")
    write("in/b", "the dog\n")
    run("tf_idf", "in")
    assert {tuple(json.loads(key)): float(weight) for key, weight in rows("out")} == {
        ("cat", "in/a"): math.log(2) / 2,
        ("sat", "in/a"): math.log(2) / 4,
        ("dog", "in/b"): math.log(2) / 2,
        ("the", "in/a"): 0,
        ("the", "in/b"): 0,
    }


def test_the_top_words_come_in_order_with_ties_by_word():
    write("in.txt", "d c c\nb b z\nz z a\n")
    run("top_n", "in.txt", "3")
    assert rows("out") == [("z", "3"), ("b", "2"), ("c", "2")]


def test_grep_gives_the_place_of_each_match():
    write("logs/a", "fine\nError: disk\n")
    write("logs/b", "an error\nfine\n")
    run("grep", "logs")
    assert rows("out") == [("logs/a:2", "Error: disk"), ("logs/b:1", "an error")]


def test_a_session_ends_after_thirty_idle_minutes():
    requests = [
        ("a", "11:01:00 +0000"),
        ("a", "10:00:00 +0000"),
        ("b", "10:00:00 +0000"),
        ("a", "12:30:00 +0200"),
    ]
    write(
        "log", "".join(f'{who} - - [01/Mar/2024:{when}] "GET / HTTP/1.1" 200 5\n' for who, when in requests)
    )
    run("sessions", "log")
    found = [json.loads(line) for (line,) in rows("out")]
    assert [(s["visitor"], s["start"][11:16], s["end"][11:16], s["requests"]) for s in found] == [
        ("a", "10:00", "10:30", 2),
        ("a", "11:01", "11:01", 1),
        ("b", "10:00", "10:00", 1),
    ]


def test_sales_statistics_are_those_that_the_manual_shows():
    pytest.importorskip("polars")
    pytest.importorskip("pyarrow")
    manual = (ROOT / "docs/tables.md").read_text()
    starts = "```csv\n", "$ cat statistics/*.jsonl\n"
    sales, printed = (manual.partition(start)[2].partition("```")[0] for start in starts)
    write("sales.csv", sales)
    run("sales_statistics", "sales.csv")
    assert b"".join(parts("out").values()).decode() == printed
