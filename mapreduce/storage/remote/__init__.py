"""Any fsspec URL. A job stores only the URL: each machine finds its own credentials."""

from contextlib import suppress

from msgspec.structs import replace

from mapreduce.errors import JobFailed, NoMatch
from mapreduce.storage.bucket import open_bucket
from mapreduce.storage.bucket_commit import BucketFolder
from mapreduce.storage.client import StorageClient
from mapreduce.storage.completeness import check_unmoved
from mapreduce.storage.contents import Contents
from mapreduce.storage.inputs import InputFile, Listing, unmatched
from mapreduce.storage.manifest import MANIFEST
from mapreduce.storage.objects import ObjectInfo, Objects, WebObjects, open_objects
from mapreduce.storage.output import Output, OutputRequest
from mapreduce.storage.remote.download import download
from mapreduce.storage.remote.reading import RemoteStamp, open_file
from mapreduce.storage.remote.walk import RemoteWalk
from mapreduce.storage.table_logs import refuse_logged_tables
from mapreduce.storage.urls import explained, url_of

__all__ = ["list_files", "open_file", "open_output", "table_at"]


def list_files(pattern: str, client: StorageClient) -> Listing:
    with explained(JobFailed, "Cannot read the input", pattern):
        objects, path = _connect(pattern, client)

        def describe(entry: ObjectInfo, url: str, *, ranges: bool = True) -> InputFile:
            if entry.size_bytes is None or not ranges:
                return download(objects, entry, url, client.scratch.path)
            return InputFile(url, url, entry.size_bytes, RemoteStamp(pattern, entry.path, entry.versions))

        def url(found: str) -> str:
            return url_of(found, pattern, path, objects.system)

        if isinstance(objects, WebObjects):
            entry = objects.stat(pattern)
            return Listing([describe(entry, pattern, ranges=objects.serves_ranges(entry))])
        walk, only_folders = RemoteWalk(objects), pattern.partition("::")[0].endswith("/")
        matches = walk.matches(path, only_folders=only_folders)
        entries = [entry for match in matches for entry in walk.files(match)]
        found = [entry.path for entry in entries]
        if found != [path]:
            refuse_logged_tables(walk, found, path, url)
        walk.check_folders(url)
        if walk.has_met_a_table:
            again = RemoteWalk(objects).paths(path, only_folders=only_folders)
            check_unmoved(pattern, [*found, *walk.skipped], again)
        if not matches:
            raise NoMatch(unmatched(len(walk.skipped)))
        roots = [objects.system.unstrip_protocol(match.path).removeprefix("file://") for match in matches]
        files = [replace(describe(each, url(each.path)), columns=walk.columns(each.path)) for each in entries]
        return Listing(files, roots, len(walk.skipped))


def open_output(request: OutputRequest, client: StorageClient) -> Output:
    with explained(JobFailed, "Cannot write to", request.folder):
        _connect(request.folder, client)
        return open_bucket(request)


def table_at(folder: str, client: StorageClient) -> Contents | None:
    with explained(JobFailed, "Cannot write to", folder), suppress(PermissionError):
        objects, path = _connect(folder, client)
        if not isinstance(objects, WebObjects) and objects.find(f"{path.rstrip('/')}/{MANIFEST}"):
            return BucketFolder(folder).contents()
    return None


def _connect(url: str, client: StorageClient) -> tuple[Objects, str]:
    objects, path = open_objects(url)
    client.modules |= {__name__, type(objects.system).__module__}
    return objects, path
