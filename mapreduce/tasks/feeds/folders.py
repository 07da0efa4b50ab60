"""Tells from a file's Hive folders alone that a dataset's filter would drop all of its records."""

from collections.abc import Callable
from typing import Any

from framework.errors import TaskError
from mapreduce.formats.base.reader import Reader
from mapreduce.formats.streams.source import Source
from mapreduce.frozen import frozen


@frozen
class FolderFilter:
    """Holds the predicates that a dataset's records meet first, in order.

    Each is pure, and only asks its record for fields by name. So one that answers without asking for any
    other field than the folders' gives that answer for every record of the file.
    """

    predicates: tuple[Callable[[Any], object], ...]

    def dropping_fields(self, reader: Reader, source: Source) -> set[str] | None:
        """Return the folders' fields for which a predicate drops all, or None if none is known to."""
        for predicate in self.predicates:
            try:
                record = _FolderRecord(reader.folder_fields(source))
                is_dropped = not predicate(record)
            except (Exception, TaskError):  # If it is a real error, the records will meet it too.
                continue
            if is_dropped and record.asked and record.asked <= record.fields.keys():
                return record.asked
        return None


class _FolderRecord:
    """Stands for any record of a file, and notes the fields that it is asked for."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields
        self.asked: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.asked.add(name)
        return self.fields[name]

    def __contains__(self, name: str) -> bool:
        self.asked.add(name)
        return name in self.fields

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401
