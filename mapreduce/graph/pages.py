"""Vertices a page at a time. A page is a tuple of columns, and its first column is ids, in order."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.graph.layout import VERTICES, phase_of
from mapreduce.shuffle.frames import Unpicklable, dumps, frame_bytes
from mapreduce.shuffle.keys import all_plain, canonical
from mapreduce.shuffle.memory import weigh_all
from mapreduce.shuffle.ordering import stable_sort
from mapreduce.tasks.user_errors import user_code

Page = tuple[Any, ...]
PAGE_VERTICES = 2048
NEW_VERTEX = None, False, 0  # for an id with no line of its own: no value, not awake, no edges


def join(vertices: Iterable[Page], groups: Iterable[Page]) -> Iterator[Page]:
    """Each vertex with its group as a last column, or with (). A group with no vertex gets a new one."""
    lefts, rights = iter(vertices), iter(groups)
    left, right = next(lefts, None), next(rights, None)
    while left and right:
        bound = min(canonical(left[0][-1]), canonical(right[0][-1]))
        (some, left), (theirs, right) = _cut(left, bound), _cut(right, bound)
        yield _joined(some, *theirs)
        left, right = left or next(lefts, None), right or next(rights, None)
    while left:
        yield *left, [()] * len(left[0])
        left = next(lefts, None)
    while right:
        yield _joined(([], [], [], []), *right)
        right = next(rights, None)


def _cut(page: Page, bound: Any) -> tuple[Page, Page | None]:
    stop = bisect_right(page[0], bound, key=canonical)
    if stop == len(page[0]):
        return page, None
    return tuple(column[:stop] for column in page), tuple(column[stop:] for column in page)


def _joined(page: Page, keys: list[Any], lists: Sequence[Any]) -> Page:
    ids, *columns = page
    if ids == keys:
        return *page, lists
    groups = dict(zip(keys, lists, strict=True))
    if new := groups.keys() - ids:
        rows = dict(zip(ids, zip(*columns, strict=True), strict=True))
        ids = stable_sort([*ids, *new])
        columns = list(map(list, zip(*map(rows.get, ids, repeat(NEW_VERTEX)), strict=True)))
    return ids, *columns, list(map(groups.get, ids, repeat(())))


class VertexWriter:
    """Takes pages of any size, and writes them at a size that suits the cache and the memory budget."""

    def __init__(self, task: TaskContext, budget_bytes: int) -> None:
        self._task, self._most_bytes = task, frame_bytes(budget_bytes)
        self._page: Page = [], [], [], []
        self._size_bytes = 0

    def add(self, page: Page) -> None:
        for held, column in zip(self._page, page, strict=True):
            held += column
        self._size_bytes += weigh_all(page[1])
        if len(self._page[0]) >= PAGE_VERTICES or self._size_bytes > self._most_bytes:
            self.flush()

    def flush(self) -> None:
        ids, values, *_ = self._page
        try:
            if ids:
                plain = all_plain(ids) and all_plain(values)
                self._task.blocks.append(VERTICES, dumps(self._page, plain=plain))
        except Unpicklable:
            for vertex_id, value in zip(ids, values, strict=True):
                with user_code(phase_of(self._task), f"vertex {short_repr(vertex_id)}".__str__, self._task):
                    dumps(value)
            raise
        self._page, self._size_bytes = ([], [], [], []), 0
