"""On the client: a copy of a file that tasks could not read in ranges."""

import gzip
import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.structs import replace

from mapreduce.storage import local
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.objects import ObjectInfo, Objects, WebObjects

_GZIP_MAGIC = b"\x1f\x8b"


def download(objects: Objects, entry: ObjectInfo, url: str, scratch: Path) -> InputFile:
    """A Content-Encoding is undone, unless it is the very compression that the file's name promises."""
    name = os.path.basename(urlsplit(url).path) if isinstance(objects, WebObjects) else entry.name
    path = scratch / f"download-{os.urandom(6).hex()}" / (name[-100:].lstrip(".") or "index")
    path.parent.mkdir()
    named_gzip = name.lower().endswith((".gz", ".tgz", ".bgz"))
    with path.open("wb") as file:
        if isinstance(objects, WebObjects):
            encoding = objects.save(entry, file)
        else:  # its client decodes it, and can do so only for the whole
            content, encoding = objects.read_whole(entry.path), ""
            decoded = named_gzip and not content.startswith(_GZIP_MAGIC)
            file.write(gzip.compress(content, 1, mtime=0) if decoded else content)
    if encoding in ("gzip", "x-gzip"):
        _gunzip(path, only_if_twice=named_gzip)
    elif encoding and not name.lower().endswith((".bz2", ".xz", ".zst")):
        raise ValueError(f"the server sends it with Content-Encoding: {encoding}. Download it first")
    return replace(local.describe(str(path)), name=url)


def _gunzip(path: Path, *, only_if_twice: bool) -> None:
    with gzip.open(path) as source:
        if only_if_twice and not source.peek(2).startswith(_GZIP_MAGIC):
            return
        with (decoded := path.with_name(".decoded")).open("wb") as target:
            shutil.copyfileobj(source, target)
    decoded.replace(path)
