"""The readers of lakes and crawls beside plain loops over their libraries, and a crawl made into tokens."""

import io
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks import datasets
from benchmarks.contenders.ours import embedded
from benchmarks.contenders.peers import library, loop
from benchmarks.workload import MB, Bench, Contender, Workload, faster_than

SHARDS = 16
END = 50256  # GPT-2's last token
MENU = "".join(f'<li class="item"><a href="/section/{n}">Section {n}</a></li>' for n in range(40))
SCRIPT = "<script>" + "window.queue.push({event: 'view', at: Date.now()});\n" * 200 + "</script>"


def crawl(bench: Bench, size_bytes: int, sections: int = 1) -> Path:
    """Gzipped WARC files in `pages/`, and a tokenizer. A tenth of the pages are copies, and a tenth short.

    A page has about 15 kB for each of its sections.
    """
    from huggingface_hub import hf_hub_download
    from warcio import StatusAndHeaders, WARCWriter

    def fill(folder: Path, rng: np.random.Generator) -> None:
        source = datasets.text(bench, 20 * MB, 1) / "00000.txt"
        pages = _pages(source.read_text().splitlines(), sections, rng)
        headers = StatusAndHeaders("200 OK", [("Content-Type", "text/html")], protocol="HTTP/1.1")
        (folder / "pages").mkdir()
        for shard in range(SHARDS):
            with (folder / "pages" / f"{shard:05}.warc.gz").open("wb") as file:
                writer, written = WARCWriter(file, gzip=True), 0
                while written < size_bytes / SHARDS:
                    url, page = f"https://site{rng.integers(1000)}.example/{written}", next(pages)
                    record = writer.create_warc_record(
                        url, "response", io.BytesIO(page), http_headers=headers
                    )
                    writer.write_record(record)
                    written += len(page)
        shutil.copy(hf_hub_download("openai-community/gpt2", "tokenizer.json"), folder)

    return datasets.cached(bench, f"crawl-{sections}-{size_bytes}", fill) / "pages"


def _pages(lines: list[str], sections: int, rng: np.random.Generator) -> Iterator[bytes]:
    while True:
        picks = rng.integers(len(lines), size=(sections * rng.integers(5, 25), 5)).tolist()
        paragraphs = "".join(f"<p>{' '.join(lines[pick] for pick in each)}</p>" for each in picks)
        body = f"<ul>{MENU * sections}</ul>{paragraphs}" if rng.integers(10) else "Not found"
        page = f"<!doctype html><meta charset=utf-8>{SCRIPT * sections}<body>{body}".encode()
        yield from [page] if rng.integers(10) else [page, page]


def samples(bench: Bench, size_bytes: int) -> Path:
    """WebDataset shards of images of about 10 kB, each with a class."""
    from webdataset import TarWriter

    def fill(folder: Path, rng: np.random.Generator) -> None:
        for shard in range(SHARDS):
            with TarWriter(str(folder / f"{shard:05}.tar")) as writer:
                for number in range(size_bytes // SHARDS // 10_000):
                    image, label = rng.bytes(rng.integers(20_000)), int(rng.integers(1000))
                    writer.write({"__key__": f"{shard}-{number}", "jpg": image, "cls": label})

    return datasets.cached(bench, f"samples-{size_bytes}", fill)


def sales(save: Callable[[Path, pa.Table], None], bench: Bench, size_bytes: int) -> Path:
    """The rows of so large a CSV of sales, in another format."""

    def fill(folder: Path, _: np.random.Generator) -> None:
        files = sorted(datasets.sales(bench, size_bytes, ".csv").iterdir())
        save(folder, pa.concat_tables(map(pyarrow.csv.read_csv, files)))

    return datasets.cached(bench, f"sales-{save.__name__}-{size_bytes}", fill)


def as_delta(folder: Path, table: pa.Table) -> None:
    from deltalake import write_deltalake

    write_deltalake(folder, table, partition_by="day")


def as_arrow(folder: Path, table: pa.Table) -> None:
    with pa.ipc.new_file(folder / "sales.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=65_536)


def as_sqlite(folder: Path, table: pa.Table) -> None:
    with closing(sqlite3.connect(folder / "shop.db")) as database, database:
        database.execute("CREATE TABLE sales (id INTEGER PRIMARY KEY, product, quantity, cents, note)")
        for batch in table.select(["product", "quantity", "cents", "note"]).to_batches():
            database.executemany(
                "INSERT INTO sales VALUES (NULL, :product, :quantity, :cents, :note)", batch.to_pylist()
            )


def reading(name: str, title: str, make: Callable[[Bench, int], Path], size_bytes: int) -> Workload:
    def contenders(bench: Bench) -> list[Contender]:
        source = make(bench, bench.scaled(size_bytes))
        return [
            embedded(bench, f"read_{name}", source),
            replace(loop(bench, f"read_{name}", source), once=False),
        ]

    return Workload(f"read-{name}", title, contenders, [faster_than("loop", 1.7)])


def token_counts(output: Path) -> Any:
    """How often each token occurs, but for the one that pads. datatrove's shards are arrays of 16 bits."""
    shards = [np.fromfile(path, np.uint16) for path in output.glob("*/*.ds")]
    for path in output.glob("*/*.arrow"):
        shards.append(pa.ipc.open_file(path).read_all()["tokens"].combine_chunks().flatten().to_numpy())
    return np.bincount(np.concatenate(shards), minlength=END)[:END].tolist()


def tokens(bench: Bench) -> list[Contender]:
    source = crawl(bench, bench.scaled(1000 * MB))
    both = [
        embedded(bench, "crawl_to_tokens", source),
        library(bench, "datatrove", "crawl_to_tokens", source),
    ]
    return [replace(each, read=token_counts) for each in both]


WORKLOADS = [
    reading("warc", "bytes by site in 8 GB of pages of 100 kB", partial(crawl, sections=7), 8000 * MB),
    replace(reading("warc", "the same, in 4 GB of pages of 15 kB", crawl, 4000 * MB), name="read-warc-small"),
    reading("webdataset", "bytes by class in 1 GB of samples", samples, 1000 * MB),
    reading("delta", "revenue by product in 7 M rows", partial(sales, as_delta), 500 * MB),
    reading("arrow", "the same revenue, in one Arrow file", partial(sales, as_arrow), 500 * MB),
    reading("sql", "the same, in SQLite", partial(sales, as_sqlite), 500 * MB),
    Workload("crawl-to-tokens", "1 GB of pages into shards of tokens", tokens, [faster_than("datatrove", 2)]),
]
