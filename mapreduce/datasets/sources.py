"""Where a dataset's records come from, and how one more step is put after that."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from mapreduce.config import Items, Mapper, TableMapper
from mapreduce.steps.operations import Operation
from mapreduce.tasks.wrappers.base import Label
from mapreduce.tasks.wrappers.records import Passing

if TYPE_CHECKING:
    from mapreduce.client.result import Result


class Reading:
    """Files or items that no step reads yet. `options` are the keywords of a step that would."""

    def __init__(self, label: Label, input: Any, *, has_tables: bool = True, **options: Any) -> None:
        self.label, self.input, self.options = label, input, options
        self.has_tables = has_tables  # Its reader can give them to a TableMapper.
        self.input = self.step.input  # The step has checked it, and listed it if it was an iterator.

    @cached_property
    def step(self) -> Operation:
        """The step that only reads it."""
        return Operation(self.input, Passing(self.label), **self.options)

    def suits(self, mapper: Mapper) -> bool:
        """Return whether a step with this mapper can do the reading itself."""
        # One step has one allowance, which would then cover the bad records of both.
        if self.options.get("skip_bad_records") or self.options.get("bad_records"):
            return False
        return self.has_tables or not isinstance(mapper, TableMapper)


Source = Reading | Operation


def as_step(source: Source) -> Operation:
    return source.step if isinstance(source, Reading) else source


def then(source: Source, mapper: Mapper, kind: type[Operation] = Operation, **keywords: Any) -> Operation:
    """Return the step that gives a source's records to a mapper.

    The first operation reads the files itself. So its errors name their lines, and two datasets that begin
    with the same files each read the fields that they need, with nothing stored between them.
    """
    if isinstance(source, Reading) and source.suits(mapper):
        return kind(source.input, mapper, skips_unreadable=False, **source.options | keywords)
    return kind(as_step(source), mapper, **keywords)


def united(label: Label, sources: list[Source]) -> Operation:
    """Return the step that gives the records of all these sources, one after another."""
    # Each gets a step of its own, since a step cannot have the same input twice.
    inputs = {then(source, Passing(label)): Passing(label) for source in sources}
    return Operation(inputs)


def reading_of(result: "Result", label: Label) -> Reading:
    """Return the source whose records are the values that a job has given to this program."""
    from mapreduce.client.pairs import StoredPairs
    from mapreduce.formats.columns.origins import exported
    from mapreduce.formats.pickles import StoredFrames

    pairs = result._pairs
    reading = partial(Reading, label, has_tables=False, column_origins=exported(result._agreed))
    if not (isinstance(pairs, StoredPairs) and (parts := pairs.parts())):
        return reading(Items([record for _, record in result]))
    return reading(parts, reader=StoredFrames(pairs.users_classes()))
