"""Any fsspec URL. A job stores only the URL: each machine finds its own credentials.

Stored plans name Stamp by this module, so it must keep it.
"""

from typing import TYPE_CHECKING

from mapreduce.errors import JobFailed, NoMatch
from mapreduce.files.bucket import open_bucket
from mapreduce.files.inputs import InputFile, Listing, unmatched
from mapreduce.files.objects import Entry, Objects, WebObjects, open_objects
from mapreduce.files.output import Output, Request
from mapreduce.files.remote.download import download
from mapreduce.files.remote.reading import Stamp, open_file
from mapreduce.files.remote.walk import Walk
from mapreduce.files.urls import explained, url_of

if TYPE_CHECKING:
    from mapreduce.planning.draft import Draft

__all__ = ["Stamp", "list_files", "open_file", "open_output"]


def list_files(pattern: str, draft: "Draft") -> Listing:
    with explained(JobFailed, "Cannot read the input", pattern):
        objects, path = _connect(pattern, draft)

        def describe(entry: Entry, url: str, *, ranges: bool = True) -> InputFile:
            if entry.size_bytes is None or not ranges:
                return download(objects, entry, url, draft.scratch.path)
            return InputFile(url, url, entry.size_bytes, Stamp(pattern, entry.path, entry.versions))

        def url(found: str) -> str:
            return url_of(found, pattern, path, objects.system)

        if isinstance(objects, WebObjects):
            entry = objects.stat(pattern)
            return Listing([describe(entry, pattern, ranges=objects.serves_ranges(entry))])
        walk = Walk(objects)
        matches = walk.matches(path, only_folders=pattern.partition("::")[0].endswith("/"))
        entries = [entry for match in matches for entry in walk.files(match)]
        walk.check_folders(url)
        if not matches:
            raise NoMatch(unmatched(len(walk.skipped)))
        roots = [objects.system.unstrip_protocol(match.path).removeprefix("file://") for match in matches]
        return Listing([describe(entry, url(entry.path)) for entry in entries], roots, len(walk.skipped))


def open_output(request: Request, draft: "Draft") -> Output:
    with explained(JobFailed, "Cannot write to", request.folder):
        _connect(request.folder, draft)
        return open_bucket(request)


def _connect(url: str, draft: "Draft") -> tuple[Objects, str]:
    objects, path = open_objects(url)
    draft.preload += {__name__, type(objects.system).__module__} - set(draft.preload)
    return objects, path
