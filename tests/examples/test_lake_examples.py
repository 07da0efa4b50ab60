"""The examples that read a crawl and a lake, against answers worked out in another way."""

import io
import random
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support.programs import ROOT, python, write

pytestmark = [pytest.mark.peers, pytest.mark.usefixtures("work")]
pa = pytest.importorskip("pyarrow")


def write_crawl(path, texts):
    from warcio import StatusAndHeaders, WARCWriter

    headers = StatusAndHeaders("200 OK", [("Content-Type", "text/html")], protocol="HTTP/1.1")
    with write(path, b"").open("wb") as file:
        writer = WARCWriter(file, gzip=True)
        for number, text in enumerate(texts):
            page = io.BytesIO(f"<script>var n = {number}</script><p>{text}".encode())
            writer.write_record(
                writer.create_warc_record("http://a/", "response", page, http_headers=headers)
            )


def test_a_crawl_becomes_shards_with_each_good_page_once():
    tokenizers = pytest.importorskip("tokenizers")
    rng, words = random.Random(0), ["<end>", *(f"w{n}" for n in range(500))]
    good = [" ".join(rng.choices(words[1:], k=rng.randrange(50, 300))) for _ in range(900)]
    texts = [*good, *good[:70], *["w1 w2"] * 30, *["w3 " * 80] * 20]
    rng.shuffle(texts)
    write_crawl("in/a.warc.gz", texts[:400])
    write_crawl("in/b.warc.gz", texts[400:])
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: n for n, w in enumerate(words)}, "<end>")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save("tokenizer.json")
    write(
        "job.py",
        (ROOT / "examples" / "crawl_to_tokens.py")
        .read_text()
        .replace("2048, 4096", "256, 100")
        .replace("50256", "0"),
    )
    summary = " ".join(python("job.py", "in", "out", "tokenizer.json").stderr.split())

    def pages(name):
        shards = [pa.ipc.open_file(path).read_all() for path in sorted(Path("out", name).glob("*.arrow"))]
        rows = [row for shard in shards for row in shard["tokens"].to_pylist()]
        assert {len(shard) for shard in shards[:-1]} <= {100} and set(map(len, rows)) == {256}
        text = " ".join(words[token] for row in rows for token in row)
        return [page.strip() for page in text.split("<end>") if page.strip()]

    train, held_out = pages("train"), pages("held_out")
    assert sorted(train + held_out) == sorted(good) and 2 <= len(held_out) <= 20
    assert train[:5] != [text for text in dict.fromkeys(texts) if text in train][:5]
    assert all(count in summary for count in ("good 970", "short 30", "repetitive 20")), summary


def test_one_day_of_revenue_is_replaced(postgresql):
    deltalake, duckdb = pytest.importorskip("deltalake"), pytest.importorskip("duckdb")
    rng, days = random.Random(0), [date(2026, 3, day) for day in (1, 2)]
    orders = pa.Table.from_pylist(
        [
            {
                "day": rng.choice(days),
                "customer": rng.randrange(12),
                "amount": Decimal(rng.randrange(999)) / 100,
            }
            for _ in range(500)
        ]
    )
    deltalake.write_deltalake("orders", orders, partition_by="day")
    postgresql.run("CREATE TABLE customers (id INTEGER PRIMARY KEY, country TEXT, email TEXT)")
    postgresql.run("INSERT INTO customers SELECT n, 'land ' || n % 3, '' FROM generate_series(0, 9) n")

    def refresh(day):
        python(
            ROOT / "examples" / "refresh_day.py",
            "orders",
            "out",
            str(day),
            env={"DATABASE_URL": postgresql.url},
        )

    for day in days:
        refresh(day)
    postgresql.run("UPDATE customers SET country = 'moved' WHERE id < 5")
    refresh(days[1])
    country = (
        "CASE WHEN day = $1 AND customer < 5 THEN 'moved' WHEN customer < 10 THEN 'land ' || customer % 3 END"
    )
    expected = duckdb.execute(
        f"SELECT day, {country}, count(*), sum(amount) FROM orders GROUP BY 1, 2", days[1:]
    )
    found = deltalake.DeltaTable("out").to_pyarrow_dataset().to_table(["day", "country", "orders", "revenue"])
    rows = [tuple(row.values()) for row in found.to_pylist()]
    assert len(rows) == len(set(rows)) and set(rows) == set(expected.fetchall())
