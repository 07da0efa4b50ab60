"""The mappers that stand between a dataset and its files."""

from typing import Any

from mapreduce.config import Mapper, Pair
from mapreduce.core.primitives import as_dict
from mapreduce.tasks.wrappers.base import Fields, Label, Wrapper, either


class WithPath(Wrapper, Mapper):
    """Adds the path of its file to each dict."""

    def __init__(self, label: Label, field: str) -> None:
        super().__init__(label)
        self.field = field

    def map(self, key: Any, record: Any) -> list[Pair]:
        row = as_dict(record)
        if self.field in row:
            raise ValueError(f"the record has a field {self.field!r} already. Choose another path_field.")
        return [(None, {**row, self.field: self.context.path})]

    def fields_needed(self, later: Fields) -> Fields:
        return either(frozenset([self.field]), later)


class AsFile(Wrapper, Mapper):
    """Makes a record of each whole file."""

    def map(self, path: str, data: Any) -> list[Pair]:
        return [(None, {"path": path, "data": data})]


class AsLine(Wrapper, Mapper):
    """Makes each record a key with no value, which `Text` writes as a line."""

    def map(self, key: Any, record: Any) -> list[Pair]:
        if isinstance(record, str) and ("\n" in record or "\r" in record):
            raise ValueError(
                "this text has a line end, so it would be read back as several. Use write_jsonl."
            )
        return [(record, None)]
