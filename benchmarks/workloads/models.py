"""Running a model over many small files."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import answers, datasets
from benchmarks.contenders.ours import run_program
from benchmarks.contenders.peers import pool
from benchmarks.workload import CHECKOUT, CORES, MB, Bench, Contender, Failed, Figures, Target, Workload

FILES = 300
LINES_A_FILE = 5
IMAGES, IMAGE_BYTES = 4000, 20_000

Vectors = dict[str, list[float]]


def vectors(output: Path) -> Vectors:
    return {row["place"]: row["vector"] for row in map(json.loads, answers.lines(output))}


def are_close(ours: Vectors, theirs: Vectors) -> bool:
    """Return whether the vectors agree but for their last digits, which depend on a batch's padding."""
    return ours.keys() == theirs.keys() and all(np.allclose(ours[k], theirs[k], atol=1e-4) for k in ours)


def documents(bench: Bench, count: int) -> Path:
    """Return a folder of small files of English words. Made-up ones would take several tokens each."""
    words = [word for path in sorted((CHECKOUT / "input").iterdir()) for word in path.read_text().split()]

    def fill(folder: Path, rng: np.random.Generator) -> None:
        for number in range(count):
            lines = (" ".join(rng.choice(words, rng.integers(6, 13))) for _ in range(LINES_A_FILE))
            (folder / f"{number:05}.txt").write_text("".join(f"{line}\n" for line in lines))

    return datasets.cached(bench, f"documents-{count}", fill)


def embed(bench: Bench) -> list[Contender]:
    source = documents(bench, bench.scaled(FILES))

    def run(output: Path) -> Figures:
        figures = run_program("embed", source, output, bench.environment())
        return figures | {"loads_per_slot": int(output.with_name("loads").read_text()) / CORES}

    return [Contender("embedded", run, read=vectors), replace(pool(bench, "embed", source), read=vectors)]


def overlap(bench: Bench) -> list[Contender]:
    def on(name: str, count: int, **variables: str) -> Contender:
        source = bench.folder()
        for number in range(count):
            (source / f"{number:06}.raw").write_bytes(bytes([number % 256]) * IMAGE_BYTES)

        def run(output: Path) -> Figures:
            environment = bench.environment() | {"MAPREDUCE_RESOURCES": "model=1", **variables}
            figures = run_program("decode_and_model", source, output, environment)
            rows = list(map(json.loads, answers.lines(output)))
            if [row["label"] for row in rows] != [number % 256 for number in range(count)]:
                raise Failed("the labels are not those of the files")
            busy_s = sum(end - start for start, end in {(row["began_at"], row["ended_at"]) for row in rows})
            scratch_bytes = int(output.with_name("scratch_bytes").read_text())
            return figures | {"busy": busy_s / figures["seconds"], "scratch_mb": scratch_bytes / MB}

        return Contender(name, run, read=None)

    count = bench.scaled(IMAGES)
    return [on("embedded", count), on("quarter", count // 4 or 1), on("stored", count, UNFUSED="1")]


OVERLAP_TARGETS = [
    Target("share of the whole time that the model is busy", "embedded.busy", at_least=0.9),
    Target("scratch in MB, which is that of the results alone", "embedded.scratch_mb", at_most=1),
]
TARGETS = [
    Target("embedded time over the pool's", "embedded.seconds", "pool.seconds", at_most=1.1),
    Target("model loads for each slot", "embedded.loads_per_slot", at_most=1),
]
WORKLOADS = [
    Workload("embed", "all-MiniLM-L6-v2 on 300 small files", embed, TARGETS, are_close),
    Workload("overlap", f"{IMAGES:,} files decoded for a model of equal cost", overlap, OVERLAP_TARGETS),
]
