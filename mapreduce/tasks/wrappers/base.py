"""What the mappers and reducers of datasets have in common."""

from collections.abc import Callable
from typing import Any

from mapreduce.config import BatchMapper, Code, Mapper
from mapreduce.frozen import frozen
from mapreduce.shipping.ownership import is_ours, is_users

Function = Callable[..., Any]
Fields = frozenset[str] | None  # the only fields of a record that are needed, or None if any may be
NO_FIELDS: Fields = frozenset()
FUSED_NAMES = " + "  # between the names of the steps that share a stage


@frozen
class Label:
    """The names of one operation on a dataset."""

    name: str  # as in `map(lambda)`. It stays the same when lines are added to the program.
    shown: str  # as in `map(program.py:12)`
    caller: str = ""  # the user's line that asked for it, as a traceback would have it


def same(record: Any) -> Any:
    return record


def for_count(record: Any) -> Any:
    """Return what `Count()` needs of a record. It must see any that could be a missing value."""
    return 1 if isinstance(record, dict) else record


def one(record: Any) -> int:
    return 1


def as_tuple(key: Any) -> tuple[Any]:
    return (key,)


def nothing(record: Any) -> None:
    return None


class Wrapper(Code):
    """Runs one operation, with the user's function if that takes one."""

    gives_several = False  # It may give several records for one, and those may share objects.
    may_be_concurrent = False  # It has `pairs_of`, for a result of its function that has been waited for.

    def __init__(self, label: Label, function: Function = same) -> None:
        self.label, self.function, self.__name__ = label, function, label.name
        # Any other class, such as `int` or a dataclass, is itself the function.
        self.makes_its_function = isinstance(function, type) and "__call__" in dir(function)

    @property
    def is_cheap(self) -> bool:
        """Whether it runs none of the user's code, and so little of ours that more tasks gain nothing."""
        return is_ours(str(getattr(self.function, "__module__", "")))

    def setup_process(self) -> None:
        self.function = self.function().__call__

    def fields_needed(self, later: Fields) -> Fields:
        """Return the fields that it needs of its records, given those that are needed of its results."""
        return None


def runs_users_code(code: Code) -> bool:
    """Return whether a mapper or reducer may call anything but our own code."""
    if isinstance(code, Wrapper):
        return not code.is_cheap
    return not (is_ours(type(code).__module__) and vars(code).keys().isdisjoint(["map", "reduce"]))


def fields_read(function: Function) -> Fields:
    """Return the only fields that a function of one record can read."""
    from mapreduce.analysis import fields
    from mapreduce.core.primitives import Getter

    if not isinstance(function, Getter):
        return fields.fields_read(function, 0)
    names = [name for name in function.names if isinstance(name, str)]
    return frozenset(names) if len(names) == len(function.names) else None


def either(one: Fields, other: Fields) -> Fields:
    """Return the fields that are needed for one purpose or the other."""
    return None if one is None or other is None else one | other


def called_by(mapper: Mapper) -> object:
    """Return the user's function, method or class that a mapper calls for each record or batch."""
    if isinstance(mapper, Wrapper):
        return mapper.function
    return mapper.map_batch if isinstance(mapper, BatchMapper) else mapper.map


def remembers_records(mapper: Mapper) -> bool:
    """Return whether the user's own code shows that a mapper's result depends on its earlier records."""
    from mapreduce.analysis.remembering import remembers

    return remembers(called_by(mapper), lambda module: module == "__main__" or is_users(module))
