"""The writer that makes a file of each record."""

import os
import re
from collections.abc import Mapping
from typing import Any

from mapreduce.formats.base.writer import Writer
from mapreduce.storage.layout import is_safe

MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 768  # S3 and macOS allow 1,024, with the output folder's own path.


class Files(Writer):
    """Writes a file for each pair: a dict of its `path` and `data`, or else the key and the value as those.

    The path is relative to the output folder. The data is bytes, or a string, which is written as UTF-8.
    """

    def __init__(self) -> None:
        super().__init__(compression=None)

    def file_of(self, key: Any, value: Any) -> tuple[str, bytes]:
        """Return a pair's path and data, or raise ValueError."""
        if isinstance(value, Mapping) and value.keys() >= {"path", "data"}:
            key, value = value["path"], value["data"]
        path = os.fspath(key) if isinstance(key, os.PathLike) else key
        if not (isinstance(path, str) and isinstance(value, str | bytes | bytearray | memoryview)):
            raise ValueError("A file needs a `path` that is a string, and `data` that is bytes or a string.")
        if not is_safe(path) or re.search("[\\\\\ud800-\udfff]", path):
            raise ValueError(
                f"{path!r:.200} is no path within the folder. It must be relative, with / between its names, "
                "and none of those may be empty, begin with a dot or be a marker such as _SUCCESS."
            )
        if any(len(name.encode()) > MAX_NAME_BYTES for name in path.split("/")):
            raise ValueError(f"A name in {path!r:.200} is longer than {MAX_NAME_BYTES} bytes.")
        if len(path.encode()) > MAX_PATH_BYTES:
            raise ValueError(f"The path {path!r:.200} is longer than {MAX_PATH_BYTES} bytes.")
        return path, value.encode() if isinstance(value, str) else bytes(value)
