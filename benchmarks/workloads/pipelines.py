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
REMEMBERED = 20_000  # A copy is of one of so many earlier documents, so mostly in another shard.


def corpus(bench: Bench, size_bytes: int) -> Path:
    """Documents of about 2 kB. A tenth each are too short, copies, and copies with a few words added."""

    def fill(folder: Path, rng: np.random.Generator) -> None:
        lines = (datasets.text(bench, 20 * MB, 1) / "00000.txt").read_text().splitlines()
        shards, texts, count = max(1, round(size_bytes / SHARD_BYTES)), [], 0
        for shard in range(shards):
            with gzip_ng.open(folder / f"{shard:05}.jsonl.gz", "wb", compresslevel=3) as file:
                while file.tell() < size_bytes / shards:
                    kind, picks = (
                        rng.integers(10),
                        rng.integers(len(lines), size=rng.integers(20, 60)).tolist(),
                    )
                    if kind < 2 and texts:
                        text = texts[picks[0] % len(texts)] + kind * f" {lines[picks[1]][:20]}"
                    else:
                        text = " ".join(lines[pick] for pick in picks[: 1 if kind == 2 else None])
                    texts[count % REMEMBERED : count % REMEMBERED + 1] = [text]
                    count += 1
                    file.write(json.dumps({"id": f"doc-{count:08}", "text": text}).encode() + b"\n")

    return datasets.cached(bench, f"corpus-{size_bytes}", fill)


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
