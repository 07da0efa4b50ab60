"""What the user's code gives back: checked to be pairs, and cut into batches."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Coroutine, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeGuard, cast

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.config import Code
from mapreduce.context import Context
from mapreduce.formats.writer import PairBatch, Unwritable
from mapreduce.shipping.generators import STREAMS
from mapreduce.shuffle.frames import Unpicklable, dumps
from mapreduce.shuffle.groups import Groups
from mapreduce.shuffle.keys import canonical
from mapreduce.shuffle.memory import Pace
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.user_errors import heading, short_repr


class Producer(ABC):
    """The user's code as a source of batches. Each has pairs, until the next is taken."""

    def __init__(self, phase: str, pace: Pace) -> None:
        self.phase = phase
        self._pace = pace
        self._pairs: PairBatch = []

    @abstractmethod
    def place(self, index: int) -> str:
        """What the pair at this index of the present batch was made from."""

    def _flush(self) -> Iterator[PairBatch]:
        if self._pairs:
            yield self._pairs
        self._pace.passed(self._pairs)

    def _drain(self, emitted: Iterator[Any]) -> Iterator[PairBatch]:
        """The rest of what one call yields, which may be more than fits in memory."""
        while True:
            if not (room := self._pace.room(self._pairs)):
                yield from self._flush()
                continue
            before = len(self._pairs)
            self._pairs += islice(emitted, room)
            if len(self._pairs) < before + room:
                return

    @contextmanager
    def placing(self) -> Iterator[None]:
        """Around whatever consumes the batches: says where a pair that it refuses came from."""
        try:
            yield
        except Unwritable as error:
            raise TaskError(f"{heading(self.phase, self.place(error.index))}\n{error}") from None
        except Unpicklable as error:
            raise TaskError(f"{heading(self.phase, self._place_unpicklable())}\n{error}") from None

    def _place_unpicklable(self) -> str:
        index = first_unpicklable(self._pairs)
        return "" if index is None else self.place(index)


def first_unpicklable(pairs: PairBatch) -> int | None:
    def fails(data: object) -> bool:
        try:
            dumps(data)
        except Unpicklable:
            return True
        return False

    return next((index for index, pair in enumerate(pairs) if fails(pair)), None) if fails(pairs) else None


def attach_context(code: Code, task: TaskContext, side_files: SideFiles) -> Context:
    context = Context(task.counters, task.earlier.counters, lambda name: side_files.path(name, task))
    vars(code)["context"] = context  # not setattr, which a frozen dataclass refuses
    return context


def run_setup(code: object, *, aside: bool = False) -> None:
    """`aside` is for code that is set up in the middle of another's work."""
    with STREAMS.get().aside() if aside else STREAMS.get().setting_up():
        returned = cast(Any, code).setup()
    # A decorator can hide from the planner that `setup` yields or is async.
    if isinstance(returned, Generator | Coroutine | AsyncGenerator):
        raise TypeError(f"{type(code).__name__}.setup() must not yield or be async, or it would never run")
    if isinstance(returned, list | tuple) and returned and all(map(is_pair, returned)):
        raise TypeError(f"{type(code).__name__}.setup() must not return pairs; teardown() may")


def is_pair(pair: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(pair, tuple | list) and len(pair) == 2


def iterate_pairs(emitted: Any) -> Iterator[Any]:
    """For anything but a list. Refuses what would iterate as something other than the pairs meant."""
    if isinstance(emitted, str | bytes | Mapping) or not hasattr(emitted, "__iter__"):
        raise TypeError(f"expected (key, value) pairs, as a list or yielded, but got {short_repr(emitted)}")
    if isinstance(emitted, tuple) and len(emitted) == 2:
        raise TypeError(
            f"expected a list of pairs, but {short_repr(emitted)} reads as one pair; put pairs in [...]"
        )
    return iter(cast(Iterable[Any], emitted))


def check_shapes(pairs: PairBatch, *, lengths: bool = True) -> None:
    """A two-letter string would unpack as if it were a pair."""
    if set(map(type, pairs)) == {tuple} and (not lengths or set(map(len, pairs)) == {2}):
        return
    for index, pair in enumerate(pairs):
        if not is_pair(pair):
            raise Unwritable(index, f"expected a (key, value) pair, but got {short_repr(pair)}")


def add_checked(groups: Groups, pairs: PairBatch) -> None:
    check_shapes(pairs, lengths=False)
    try:
        groups.add_pairs(pairs)
    except (TypeError, ValueError):
        check_keys(pairs)
        raise


def check_keys(pairs: PairBatch) -> None:
    """The slow search for what grouping tripped over."""
    check_shapes(pairs)
    for index, (key, _) in enumerate(pairs):
        try:
            canonical(key)
            hash(key)
        except TypeError as error:
            raise Unwritable(index, f"Cannot group by {short_repr(key)}: {error}") from None
