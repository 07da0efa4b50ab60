"""The two whole pipelines, against answers worked out in another way. Each is resumed after a fault."""

import gzip
import json
import random
import re
from datetime import datetime, timedelta
from itertools import combinations
from pathlib import Path

import networkx as nx
import pytest

from tests.support.programs import ROOT, python, write

pytestmark = pytest.mark.usefixtures("work")


def run_after_a_fault(name, sound, *arguments):
    """`sound` is an expression of the last step. Returns how many tasks the second run reused."""
    source = (ROOT / "examples" / f"{name}.py").read_text()
    assert source.count(sound) == 1
    failed = python(write("program.py", source.replace(sound, "1 / 0")), *arguments, check=False)
    assert "ZeroDivisionError" in failed.stderr and "resume" in failed.stderr.lower()
    assert not list(Path("out").rglob("_SUCCESS"))
    resumed = python(write("program.py", source), *arguments, env={"MAPREDUCE_RESUME": "1"})
    return int(re.search(r"(\d+) tasks reused", resumed.stderr)[1])


def docs_in(path):
    return list(map(json.loads, gzip.decompress(Path(path).read_bytes()).splitlines()))


def shingles(text):
    words = text.lower().split()
    return set(zip(words, words[1:], words[2:], strict=False))


def test_a_corpus_loses_its_poor_documents_and_copies():
    pytest.importorskip("numpy")
    rng = random.Random(1)
    texts = [" ".join(f"w{rng.randrange(9999)}" for _ in range(300)) for _ in range(20)]
    texts += [texts[0], texts[1].upper(), texts[2] + " more", texts[2] + " more again", "short", "x " * 99]
    texts += [texts[3][:700] + texts[4][700:]]  # half of each, which is no copy of either
    rng.shuffle(texts)
    docs = [{"id": n, "text": text, "url": f"u{n}"} for n, text in enumerate(texts)]
    shards = {"a.jsonl.gz": docs[:9], "b.jsonl.gz": docs[9:18], "2026/c.jsonl.gz": docs[18:]}
    for name, shard in shards.items():
        write(f"in/{name}", gzip.compress("".join(json.dumps(doc) + "\n" for doc in shard).encode()))

    good = {doc["id"]: shingles(doc["text"]) for doc in docs if len(doc["text"]) > 1000}
    pairs = combinations(good.items(), 2)
    alike = nx.Graph((a, b) for (a, x), (b, y) in pairs if len(x & y) / len(x | y) > 0.9)
    reasons = {doc["id"]: "poor" for doc in docs if doc["id"] not in good}
    reasons |= {
        n: f"copy of {min(group)}" for group in nx.connected_components(alike) for n in sorted(group)[1:]
    }
    assert len(reasons) == 6

    assert run_after_a_fault("clean_corpus", 'doc | {"reason": fault(doc)}', "in", "out") >= 5
    for name, shard in shards.items():
        kept, rejected = docs_in(f"out/kept/{name}"), docs_in(f"out/rejected/{name}")
        assert kept == [doc for doc in shard if doc["id"] not in reasons]
        assert rejected == [doc | {"reason": reasons[doc["id"]]} for doc in shard if doc["id"] in reasons]


def test_logs_become_sessions_by_day_and_figures_by_country():
    duckdb = pytest.importorskip("duckdb")
    rng, start = random.Random(2), datetime(2026, 3, 1)
    times = (start + timedelta(minutes=rng.randrange(3000)) for _ in range(600))
    lines = [
        f"{t.isoformat()} u{rng.randrange(14)} /p{rng.randrange(6)} {rng.randrange(900)}\n" for t in times
    ]
    write("logs/1.log", "".join(lines[:300])), write("logs/2.log", "".join(lines[300:]))
    sql = duckdb.connect().sql
    sql("""COPY (SELECT 'u' || n AS user, ['NZ', 'Côte d''Ivoire', 'PE'][n % 3 + 1] AS country
           FROM range(2, 20) t(n)) TO 'users' (FORMAT parquet, PARTITION_BY country)""")
    sql("""CREATE VIEW requests AS SELECT logs.*, coalesce(country, 'unknown') AS country
           FROM read_csv('logs/*', delim=' ', header=false, names=['time', 'user', 'page', 'ms']) logs
           LEFT JOIN 'users/*/*.parquet' USING (user)""")

    assert run_after_a_fault("web_analytics", 'row["top"]', "logs", "users", "out") >= 8

    sessions = sql("""
        WITH gaps AS (SELECT *, time - lag(time) OVER (PARTITION BY user ORDER BY time) AS gap FROM requests),
        numbered AS (SELECT *, count(*) FILTER (gap > INTERVAL 30 MINUTE)
                     OVER (PARTITION BY user ORDER BY time) AS n FROM gaps)
        SELECT user, country, min(time)::date, min(time), count(*) FROM numbered GROUP BY user, country, n""")
    written = sql("SELECT user, country, day, start, requests FROM 'out/sessions/*/*.parquet'")
    assert sorted(written.fetchall()) == sorted(sessions.fetchall())
    assert sorted(path.name for path in Path("out/sessions").glob("day=*")) == [
        f"day=2026-03-0{n}" for n in "123"
    ]
    figures = sql("""
        WITH views AS (SELECT country, page, count(*) AS n FROM requests GROUP BY ALL),
        top AS (SELECT country, list(page ORDER BY n DESC, page DESC)[:3] AS pages FROM views GROUP BY ALL)
        SELECT country, count(DISTINCT user), quantile_cont(ms, [0.5, 0.99]), any_value(pages)
        FROM requests JOIN top USING (country) GROUP BY country ORDER BY country""")
    rows = sql("SELECT country, users, ms_50_99, top_pages FROM 'out/countries/*.jsonl' ORDER BY country")
    assert rows.fetchall() == [(c, n, pytest.approx(ms), pages) for c, n, ms, pages in figures.fetchall()]
