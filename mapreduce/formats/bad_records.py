"""The lines in a folder of bad records, and the reader that gives their records back."""

import base64
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mapreduce.config import Code, Pair
from mapreduce.core.errors import Unpicklable
from mapreduce.core.pickling import dumps, loads
from mapreduce.formats.base.reader import Batch, LineReader
from mapreduce.formats.jsonlines import JsonLines
from mapreduce.formats.streams.source import Source
from mapreduce.formats.streams.wants import Wants
from mapreduce.formats.values.jsonable import NoJsonForm, to_json


def line_of(about: dict[str, Any], key: Any, record: Any) -> bytes:
    """Return a bad record's line. Where JSON would change the key or the record, it has their pickle too."""
    pair = [_as_json(key), _as_json(record)]
    entry = about | {"key": pair[0], "record": pair[1]}
    if not _is_exactly(pair, [key, record]):
        entry["pickle"] = None
        with suppress(Unpicklable):
            entry["pickle"] = base64.b64encode(dumps((key, record))).decode()
    return to_json(entry) + b"\n"


def _as_json(value: Any) -> Any:
    """Return a value as it comes back from JSON, or its `repr` if it has no such form."""
    try:
        return json.loads(to_json(value))
    except (NoJsonForm, ValueError, RecursionError):
        return repr(value)


def _is_exactly(read: Any, value: Any) -> bool:
    if type(read) is not type(value):
        return False
    if type(read) is dict:
        return list(read) == list(value) and _is_exactly(list(read.values()), list(value.values()))
    if type(read) is list:
        return len(read) == len(value) and all(map(_is_exactly, read, value))
    return bool(read == value)


class BadRecords(LineReader):
    """Reads a folder that `bad_records=` has written. It gives each key and record as the mapper got them."""

    @property
    def _classes(self) -> frozenset[type]:
        """The main program's classes that a record may have, whose definitions must travel with the job."""
        own = (each for each in vars(sys.modules["__main__"]).values() if isinstance(each, type))
        data = (kind for kind in own if not (issubclass(kind, Code) or "__call__" in dir(kind)))
        return frozenset(kind for kind in data if kind.__module__ == "__main__")

    def batches(self, source: Source) -> Iterator[Batch]:
        source.wants = Wants()  # The fields that are wanted are the record's, and not its line's.
        for batch in JsonLines().batches(source):
            for index, (_, entry) in enumerate(batch.records):
                if reason := _why_no_record(entry):
                    source.reject(batch.place(index), reason)
                else:
                    yield batch.part(index, [_pair_in(entry)])


def _why_no_record(entry: Any) -> str:
    if not (isinstance(entry, dict) and entry.keys() >= {"phase", "key", "record"}):
        return "This is no line that bad_records= has written."
    if entry["phase"] != "map":
        return (
            "This stands for a line that could not be read, or for a reducer's key, so no mapper can take it."
        )
    return "This record could not be kept exactly." if entry.get("pickle", "") is None else ""


def _pair_in(entry: dict[str, Any]) -> Pair:
    pair: Pair = (
        loads(base64.b64decode(entry["pickle"])) if "pickle" in entry else (entry["key"], entry["record"])
    )
    return pair
