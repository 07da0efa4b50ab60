"""A whole pipeline: five steps, a graph among them, and two outputs."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from zlib_ng import gzip_ng

from benchmarks import datasets
from benchmarks.contenders.growth import tenfold, time_growth
from benchmarks.contenders.ours import embedded
from benchmarks.contenders.peers import spark
from benchmarks.workload import MB, Bench, Contender, Target, Workload, faster_than

SHARD_BYTES = 12.5 * MB
COPY, NEAR_COPY, TOO_SHORT = 0, 1, 2  # The other seven of ten kinds of document are good.
REMEMBERED = 20_000  # A copy is of one of so many earlier documents, so mostly in another shard.


def corpus(bench: Bench, size_bytes: int) -> Path:
    """Documents of about 2 kB. A tenth each are too short, copies, and copies with a few words added."""

    def fill(folder: Path, rng: np.random.Generator) -> None:
        lines = (datasets.text(bench, 20 * MB, 1) / "00000.txt").read_text().splitlines()
        shards, texts, count = max(1, round(size_bytes / SHARD_BYTES)), [], 0
        for shard in range(shards):
            with gzip_ng.open(folder / f"{shard:05}.jsonl.gz", "wb", compresslevel=3) as file:
                while file.tell() < size_bytes / shards:
                    text = _document(rng, lines, texts)
                    if count < REMEMBERED:
                        texts.append(text)
                    else:
                        texts[count % REMEMBERED] = text
                    count += 1
                    file.write(json.dumps({"id": f"doc-{count:08}", "text": text}).encode() + b"\n")

    return datasets.cached(bench, f"corpus-{size_bytes}", fill)


def _document(rng: np.random.Generator, lines: list[str], earlier: list[str]) -> str:
    """Return the next document's text, made of random lines or from an earlier one."""
    kind = rng.integers(10)
    picks = rng.integers(len(lines), size=rng.integers(20, 60)).tolist()
    if kind == COPY and earlier:
        return earlier[picks[0] % len(earlier)]
    if kind == NEAR_COPY and earlier:
        return f"{earlier[picks[0] % len(earlier)]} {lines[picks[1]][:20]}"
    if kind == TOO_SHORT:
        return lines[picks[0]]
    return " ".join(lines[pick] for pick in picks)


def verdicts(output: Path) -> list[tuple[str, int]]:
    """A checksum of each shard's documents in their order. Spark's shards do not keep their names."""
    checksums = []
    for path in output.glob("*/*.gz"):
        with gzip_ng.open(path, "rb") as file:
            docs = tuple(hash(tuple(doc.items())) for doc in map(json.loads, file))
        checksums.append((path.parent.name, hash(docs)))
    return sorted(checksums)


def clean_corpus(bench: Bench) -> list[Contender]:
    source = corpus(bench, bench.scaled(200 * MB))
    return [replace(each(bench, "clean_corpus", source), read=verdicts) for each in (embedded, spark)]


def growth(bench: Bench) -> list[Contender]:
    def contenders(times: int) -> list[Contender]:
        return [
            replace(embedded(bench, "clean_corpus", corpus(bench, bench.scaled(times * 200 * MB))), read=None)
        ]

    return tenfold(contenders)


WORKLOADS = [
    Workload(
        "clean-corpus", "filter and deduplicate 200 MB of .jsonl.gz", clean_corpus, [faster_than("spark", 2)]
    ),
    Workload(
        "clean-corpus-10x",
        "the same, and on 2 GB",
        growth,
        [time_growth(12), Target("largest process at 10x in MB", "embedded@10x.largest_mb", at_most=512)],
        by_default=False,
    ),
]
