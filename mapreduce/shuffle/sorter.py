"""A partition's groups in key order: a dict until memory runs short, then sorted runs and a merge."""

import pickle
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mapreduce.shuffle.frames import cut, dumps, frame_bytes
from mapreduce.shuffle.groups import Chunk
from mapreduce.shuffle.memory import Budget, spare_from_collector
from mapreduce.shuffle.ordering import Ordering
from mapreduce.shuffle.pages import FAN_IN, DiskValues, PageFile, ValuePage
from mapreduce.shuffle.received import Received


class Sorter:
    """A key's values stay in the order in which they were added."""

    def __init__(self, ordering: Ordering, budget_bytes: int, scratch: Path) -> None:
        self.spills = 0
        self._ordering, self._budget, self._scratch = ordering, Budget(budget_bytes), scratch
        self._frame_bytes = frame_bytes(budget_bytes)
        self._groups = Received()
        self._runs: list[Path] = []
        self._files = 0
        self._frame_values = 1 << 30
        self._pages: PageFile | None = None

    def add(self, frame: bytes) -> None:
        self._with_room().add_frame(frame)
        spare_from_collector()

    def add_pairs(self, pairs: list[Any]) -> None:
        self._with_room().add_pairs(pairs)
        spare_from_collector()

    def _with_room(self) -> Received:
        if self._groups.values and self._budget.exceeded(self._groups):
            self._spill()
        return self._groups

    def chunks(self) -> Iterator[tuple[list[Any], Sequence[Sequence[Any]]]]:
        if not self._runs:
            yield from self._in_order(self._groups)
            return
        self._spill()
        runs = self._runs
        while len(runs) > FAN_IN:
            runs = [self._write(self._merge(runs[i : i + FAN_IN])) for i in range(0, len(runs), FAN_IN)]
        for keys, lists in self._merge(runs):
            yield keys, list(map(self._readable, lists)) if self._pages else lists

    def close(self) -> None:
        if self._pages:
            self._pages.close()

    def _readable(self, values: list[Any]) -> Sequence[Any]:
        assert self._pages
        return (
            DiskValues(self._pages, self._pages.page_out(values))
            if ValuePage in map(type, values)
            else values
        )

    def _in_order(self, groups: Received) -> Iterator[Chunk]:
        return groups.chunks(self._ordering.sort(groups.table))

    def _spill(self) -> None:
        self._frame_values = min(self._frame_values, self._groups.values_in(self._frame_bytes))
        self._runs.append(self._write(self._in_order(self._groups)))
        self._groups = Received()  # before the reset, which frees values that have cycles
        self.spills += 1
        self._budget.reset()

    def _write(self, chunks: Iterable[Chunk]) -> Path:
        self._files += 1
        path = self._scratch / f"run-{self._files}"
        with path.open("wb") as file:
            for keys, lists in chunks:
                for part in cut(map(len, lists), self._frame_values):
                    file.writelines(self._frames(keys[part], lists[part]))
        return path

    def _frames(self, keys: list[Any], lists: list[list[Any]]) -> Iterator[bytes]:
        """Each key is in one frame of a run, however many values it has."""
        if (
            len(lists[0]) <= self._frame_values
            and len(frame := dumps((keys, lists))) <= 2 * self._frame_bytes
        ):
            yield frame
        elif half := len(keys) // 2:  # these values are larger than most
            frame = b""
            yield from self._frames(keys[:half], lists[:half])
            yield from self._frames(keys[half:], lists[half:])
        else:
            self._pages = self._pages or PageFile(self._scratch / "pages", self._frame_bytes)
            yield dumps((keys, [self._pages.page_out(lists[0])]))

    def _merge(self, paths: list[Path]) -> Iterator[Chunk]:
        """A frame at a time: all keys up to the least of the frames' last keys are complete."""
        rank = self._ordering.rank
        heads = [(head, run) for run in map(_read_run, paths) if (head := next(run, None))]
        while heads:
            bound = min([rank(keys[-1]) for (keys, _), _ in heads])
            groups = Received()
            for (keys, lists), _ in heads:
                stop = bisect_right(keys, bound, key=rank)
                groups.add_groups(keys[:stop], lists[:stop])
                del keys[:stop], lists[:stop]
            yield from self._in_order(groups)
            heads = [(new, run) for head, run in heads if (new := head if head[0] else next(run, None))]


def _read_run(path: Path) -> Iterator[Chunk]:
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)
    path.unlink()
