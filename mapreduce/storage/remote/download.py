"""Downloading a file to the client's scratch, since tasks could not read it in ranges."""

import gzip
import os
from pathlib import Path
from urllib.parse import urlsplit

from framework.errors import TaskError
from mapreduce.errors import JobFailed
from mapreduce.storage import local
from mapreduce.storage.copies import Copy
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.objects import ObjectInfo, Objects, WebObjects

_GZIP_MAGIC = b"\x1f\x8b"


def download(objects: Objects, entry: ObjectInfo, url: str, scratch: Path) -> InputFile:
    """Save a copy of a file, and return that as the input.

    A Content-Encoding is undone, unless it is the very compression that the file's name promises.
    """
    name = os.path.basename(urlsplit(url).path) if isinstance(objects, WebObjects) else entry.name
    path = scratch / f"download-{os.urandom(6).hex()}" / (name[-100:].lstrip(".") or "index")
    path.parent.mkdir()
    named_gzip = name.lower().endswith((".gz", ".tgz", ".bgz"))
    copy = Copy(path, url)
    if isinstance(objects, WebObjects):
        encoding = objects.save(entry, copy.create)
    else:  # The service's own library decodes it, and can do so only for the whole file.
        content, encoding = objects.read_whole(entry.path), ""
        # If the library has undone the gzip that the name promises, the copy is compressed again.
        decoded = named_gzip and not content.startswith(_GZIP_MAGIC)
        with copy.create() as file:
            file.write(gzip.compress(content, 1, mtime=0) if decoded else content)
    if encoding in ("gzip", "x-gzip"):
        _gunzip(copy, only_if_twice=named_gzip)
    elif encoding and not name.lower().endswith((".bz2", ".xz", ".zst")):
        raise ValueError(f"the server sends it with Content-Encoding: {encoding}. Download it first")
    return copy.file


def _gunzip(copy: Copy, *, only_if_twice: bool) -> None:
    """Replace a copy with its decompressed content.

    With `only_if_twice`, it does so only if that content is gzip too.
    """
    try:
        with local.open_unchanged(copy.file) as encoded, gzip.open(encoded) as source:
            if only_if_twice and not source.peek(2).startswith(_GZIP_MAGIC):
                return
            os.unlink(copy)  # The open file stays readable, and the decoded one takes its name.
            copy.save(source)
    except TaskError as error:
        raise JobFailed(str(error)) from None
