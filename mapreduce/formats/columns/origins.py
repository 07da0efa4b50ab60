"""The columns that a step's pairs were made from, so that its table writer can keep their names and types.

Pairs hold only Python values. So the map tasks report the columns beside them, among their metrics, which
reach every later stage. Where two tables disagree about a column, nothing is known of it.
"""

from contextvars import ContextVar
from dataclasses import field
from typing import Any

from framework.plan import agree
from mapreduce.frozen import frozen

# Each finding is filed under one of these roles, and under a name or position within the role. A field is a
# serialised Arrow schema with only that column.
NAMED = "named"  # the field that has this name
KEY = "key"  # the field at this position in the key
VALUE = "value"  # whether a column that is the whole value "exists", its "name" and its "field"
EMPTY_COPY = "empty"  # the "schema" of a file with no rows that the mapper would pass on unchanged

# A step's findings are labelled with its number. A dataset's columns pass through many steps, and only a
# function on tables makes new ones. So its label is this, less one for each such function so far.
OF_DATASETS = -1

Found = dict[tuple[str, Any], bytes]  # by role, and by the name or position within it


@frozen
class Origins:
    """What one step's tasks have found out about its columns."""

    step: int = 0
    own: dict[str, bytes] = field(default_factory=dict)  # what this task has found so far
    earlier: dict[str, bytes] = field(default_factory=dict)  # what the tasks of earlier stages have found

    def add(self, found: Found) -> None:
        agree(self.own, {self._label(*place): finding for place, finding in found.items()})

    def get(self, role: str, which: str | int) -> bytes | None:
        """Return what was found of a column: None if no table had it, and empty bytes if they differed."""
        label = self._label(role, which)
        return self.own.get(label, self.earlier.get(label))

    def value_name(self) -> str | None:
        """Return the name of the column that is the whole value. Raise ValueError if it has no one name."""
        if not self.get(VALUE, "exists"):
            return None
        if not (name := self.get(VALUE, "name")):
            raise ValueError(
                "Some of the mapper's tables have only one column besides the key, and others have other "
                "columns. Return the same columns from every call, or give the writer a name as value=."
            )
        return name.decode()

    def add_exported(self, exported: dict[str, bytes]) -> None:
        agree(self.own, {f"{self.step} {name}": finding for name, finding in exported.items()})

    def _label(self, role: str, which: str | int) -> str:
        return f"{self.step} {role} {which}"


def exported(agreed: dict[str, bytes]) -> dict[str, bytes]:
    """Return what a job has found of its dataset's last columns, for a later job to add to its own."""
    labels = (int(name.partition(" ")[0]) for name in agreed if name.startswith("-"))
    last = f"{min(labels, default=OF_DATASETS)} "
    return {name.removeprefix(last): finding for name, finding in agreed.items() if name.startswith(last)}


# The origins of the part that is being written. They cannot be passed as an argument, since the `write` of a
# user's subclass may stand between the task and our writer.
ORIGINS = ContextVar("origins", default=Origins())  # noqa: B039
