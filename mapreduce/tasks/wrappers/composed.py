"""Runs several of a dataset's operations as one mapper, with no copy of a record between them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mapreduce.config import Mapper, Pair
from mapreduce.tasks.wrappers.base import Label, Wrapper


class Failure(NamedTuple):
    """An error, with the part that has raised it and the record that this was given."""

    error: Exception
    part: int
    record: Any


class Composed(Wrapper, Mapper):
    """Gives each pair of one part to the next. The compiler writes the parts' methods out in one program."""

    failure: Failure | None = None  # the latest

    def __init__(self, label: Label, parts: Sequence[Any]) -> None:
        super().__init__(label)
        self.parts = parts

    @property
    def is_cheap(self) -> bool:
        return all(part.is_cheap for part in self.parts)

    def setup(self) -> None:
        for part in self.parts:
            vars(part)["context"] = self.context
            part.setup()

    def map(self, key: Any, record: Any) -> Iterator[Pair]:
        return self._from(0, key, record)

    def _from(self, part: int, key: Any, record: Any) -> Iterator[Pair]:
        try:
            pairs = self.parts[part].map(key, record) or ()
            if part + 1 == len(self.parts):
                yield from pairs
            else:
                for pair in pairs:
                    yield from self._from(part + 1, *pair)
        except Exception as error:
            # A generator turns a StopIteration into another error, which has that as its cause.
            if self.failure and self.failure.error in (error, error.__cause__):
                self.failure = self.failure._replace(error=error)
            else:
                self.failure = Failure(error, part, record)
            raise


def parts_of(mapper: Mapper) -> Sequence[Any]:
    """Return the mappers that one is composed of, or else itself."""
    return mapper.parts if isinstance(mapper, Composed) else [mapper]
