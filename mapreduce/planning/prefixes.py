"""The beginning of an input, which may be all that the first records of a dataset need."""

from dataclasses import dataclass

MOST_RECORDS = 500_000  # that one task is given to read while the other slots are idle


@dataclass
class Prefix:
    """Says how much of an input to read: so many records in one task, or so many tasks. By default, all."""

    records: int | None = None
    tasks: int | None = None
    leaves_tasks: bool = False  # The planner sets this, if the input has more than those tasks.
