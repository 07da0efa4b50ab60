"""A word count that stops at a chosen point until the test lets it go on."""

import time
from dataclasses import dataclass
from pathlib import Path

from mapreduce.config import Mapper, MapReduce, Reducer

FILES = 8
GATED_WORD = "file5"


@dataclass(frozen=True)
class Gate:
    folder: Path
    phase: str

    def pass_through(self, phase):
        if phase == self.phase:
            self.note("arrivals", phase)
            while not (self.folder / "open").exists():
                time.sleep(0.02)

    def open(self):
        (self.folder / "open").touch()

    def note(self, name, line):
        with open(self.folder / name, "a") as file:
            file.write(f"{line}\n")

    def notes(self, name="arrivals"):
        return (self.folder / name).read_text().split() if (self.folder / name).exists() else []


@dataclass
class GatedOne:
    """A 1 that passes the gate when a reducer takes it out of a block."""

    gate: Gate

    def __reduce__(self):
        return _one, (str(self.gate.folder), self.gate.phase)


def _one(folder, phase):
    Gate(Path(folder), phase).pass_through("shuffle")
    return 1


@dataclass
class Words(Mapper):
    gate: Gate

    def map(self, key, line):
        self.gate.note("maps", line.split()[0])
        for word in line.split():
            self.context.count("words")
            if word == GATED_WORD:
                self.gate.pass_through("map")
            yield word, GatedOne(self.gate) if word == GATED_WORD else 1


@dataclass
class Sum(Reducer):
    gate: Gate

    def reduce(self, word, ones):
        if word == GATED_WORD:
            self.gate.pass_through("reduce")
        self.context.count("distinct")
        return sum(ones)


def write_input(folder):
    """One line in each file, which begins with the file's name."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(FILES):
        (folder / f"file{number}").write_text(
            f"file{number} " + " ".join(f"w{n * number % 50:02}" for n in range(99))
        )


def word_count(folder, gate, output="out"):
    """Reads `folder`/in, with one task for each file, and no second attempts to blur what ran."""
    return MapReduce(
        folder / "in", Words(gate), Sum(gate), folder / output, partitions=3, split_size=500, speculate=False
    )
