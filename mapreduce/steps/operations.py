"""The steps that a dataset's operations are made of. Each is a `MapReduce` whose pairs have no keys."""

from dataclasses import dataclass
from typing import ClassVar

from mapreduce.config import Finished, Items, MapReduce, Step
from mapreduce.planning.prefixes import Prefix
from mapreduce.tasks.wrappers import files, records

_ONE_FOR_EACH = (records.Passing, records.Mapping, records.Pairing, files.AsFile, files.WithPath)


@dataclass(eq=False, kw_only=True)
class Operation(MapReduce):
    """A step of a dataset."""

    has_keys: ClassVar[bool] = False

    by_file: bool = False  # The records of each input file stay apart on their way here, for `like_input`.
    prefix: Prefix | None = None  # how much of its input it reads, if not all
    column_origins: dict[str, bytes] | None = (
        None  # what the job that persisted its input found of the columns
    )
    skips_unreadable: bool = True  # The bad records that it may skip include those that cannot be read.

    @property
    def gives_one_for_each(self) -> bool:
        """Whether it gives exactly one record for each that it reads, in their order."""
        may_skip = self.skip_bad_records or self.bad_records
        return isinstance(self.mapper, _ONE_FOR_EACH) and not (may_skip or self.shuffles())

    @property
    def reads_files(self) -> bool:
        if isinstance(self.input, Finished):
            return not self.input.has_pairs
        return not isinstance(self.input, Items | Step)


@dataclass(eq=False, kw_only=True)
class Numbering(Operation):
    """Gives its records with their positions as keys, or with a seed, random numbers."""

    seed: int | None = None
    stop: int | None = None  # No record is needed from this position on.


@dataclass(eq=False, kw_only=True)
class Sorting(Operation):
    """Puts its records in the order of the keys that its mapper gives them."""

    is_reversed: bool = False
    has_random_keys: bool = False


@dataclass(eq=False, kw_only=True)
class Indexing(Operation):
    """Stores its records by the keys that its mapper gives them, as a side input for joins."""
