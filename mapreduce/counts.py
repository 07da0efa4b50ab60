"""The record that `Dataset.count_values` gives."""

from typing import Generic, NamedTuple, TypeVar

_T = TypeVar("_T")


class ValueCount(NamedTuple, Generic[_T]):
    """A value, and how often it occurs."""

    value: _T
    count: int  # type: ignore[assignment]
