"""Sorting one partition's lines in bounded memory."""

import marshal
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from pathlib import Path

from mapreduce.shell.order import SortOrder, decode, encode

FAN_IN = 16
BATCH_LINES = 1024
BYTES_PER_LINE = 200  # for its object, its key, and their places in lists
COPIES = 3  # of a line's text: itself, its key, and the buffer they are cut from

Batches = Iterator[list[str]]  # each is ascending, and they follow one another in the output's direction


class LineSorter:
    def __init__(self, order: SortOrder, budget_bytes: int, folder: Path) -> None:
        self.spills = 0
        self._order, self._budget_bytes, self._folder = order, budget_bytes, folder
        self._direction = -1 if order.reverse else 1
        self._lines: list[str] = []
        self._held_bytes = 0
        self._plain = True
        self._runs: list[Path] = []  # in input order, which decides the line that `unique` keeps

    def add(self, lines: list[str], size_bytes: int, plain: bool) -> None:
        self._lines += lines
        self._plain &= plain
        self._held_bytes += COPIES * size_bytes + BYTES_PER_LINE * len(lines)
        if self._held_bytes > self._budget_bytes:
            self._runs.append(self._spill(self._small(self._held())))

    def batches(self) -> Iterator[list[str]]:
        """All the lines, in output order."""
        if runs := self._runs:
            runs.append(self._spill(self._small(self._held())))
            while len(runs) > FAN_IN:
                groups = [runs[start : start + FAN_IN] for start in range(0, len(runs), FAN_IN)]
                runs = [self._spill(self._merge(group)) for group in groups]
            batches = self._merge(runs)
        else:
            batches = self._slices(self._held(), BATCH_LINES)
        return (lines[::-1] for lines in batches) if self._order.reverse else batches

    def _held(self) -> list[str]:
        lines = self._order.ascending(self._lines, self._plain)
        self._lines, self._held_bytes = [], 0
        return lines

    def _slices(self, lines: list[str], count: int) -> Batches:
        return (lines[start : start + count] for start in range(0, len(lines), count)[:: self._direction])

    def _small(self, lines: list[str]) -> Batches:
        """In batches so small that a merge can hold one of each run."""
        room_bytes = self._budget_bytes // (2 * FAN_IN)
        count = max(1, min(BATCH_LINES, room_bytes // (2 * BYTES_PER_LINE)))
        for first in self._slices(lines, count):
            pending = [first]
            while pending:
                batch = pending.pop()
                if (half := len(batch) // 2) and COPIES * sum(map(len, batch)) > room_bytes:
                    pending += [batch[half:], batch[:half]][:: self._direction]
                else:
                    yield batch

    def _spill(self, batches: Batches) -> Path:
        self.spills += 1
        path = self._folder / f"run-{self.spills}"
        with path.open("wb") as file:
            for batch in batches:
                marshal.dump(encode(batch), file)
        return path

    def _merge(self, paths: list[Path]) -> Batches:
        """Each round takes all that no unread line can precede, and leaves the merging to `list.sort`."""
        order, rank = self._order, self._order.rank
        runs = [(run, list[str]()) for run in map(_read, paths)]
        while runs := [(run, head) for run, left in runs if (head := left or next(run, []))]:
            heads = [head for _, head in runs]
            if order.reverse:
                edge = max(rank(head[0]) for head in heads)
                spans = [slice(bisect_left(head, edge, key=rank), None) for head in heads]
            else:
                edge = min(rank(head[-1]) for head in heads)
                spans = [slice(bisect_right(head, edge, key=rank)) for head in heads]
            yield from self._small(order.ascending(_take(zip(heads, spans, strict=True)), self._plain))


def _take(spans: Iterable[tuple[list[str], slice]]) -> list[str]:
    taken = []
    for lines, span in spans:
        taken += lines[span]
        del lines[span]
    return taken


def _read(path: Path) -> Batches:
    with path.open("rb") as file:
        path.unlink()
        while file.peek(1):
            yield decode(marshal.load(file))
