"""Lists inputs and claims outputs behind any fsspec URL.

A job stores only the URL: each machine finds its own credentials.

To **claim** an output is to check that the job may write that folder, and to return its `Output`.
"""

from contextlib import suppress
from functools import partial

from mapreduce.errors import JobFailed
from mapreduce.storage.bucket import open_bucket
from mapreduce.storage.bucket_commit import BucketFolder
from mapreduce.storage.checking import checked_files
from mapreduce.storage.client import StorageClient
from mapreduce.storage.contents import Contents
from mapreduce.storage.inputs import InputFile, Listing
from mapreduce.storage.manifest import MANIFEST
from mapreduce.storage.objects import ObjectInfo, Objects, WebObjects, open_objects
from mapreduce.storage.output import Output, OutputRequest
from mapreduce.storage.remote.download import download
from mapreduce.storage.remote.reading import RemoteStamp, open_file
from mapreduce.storage.remote.tree import RemoteTree
from mapreduce.storage.urls import explained, url_of
from mapreduce.storage.walk import Walk

__all__ = ["list_files", "open_file", "open_output", "table_at"]


def list_files(pattern: str, client: StorageClient) -> Listing:
    """List the files behind a URL that a name or pattern stands for."""
    with explained(JobFailed, "Cannot read the input", pattern):
        objects, path = _connect(pattern, client)
        if isinstance(objects, WebObjects):
            return Listing([_web_file(objects, pattern, client)])
        tree = RemoteTree(objects, partial(url_of, pattern=pattern, path=path, system=objects.system))

        def describe(entry: ObjectInfo) -> InputFile:
            url = tree.shown(entry.path)
            # A file of unknown size cannot be cut into splits, so the client fetches it.
            if entry.size_bytes is None:
                return download(objects, entry, url, client.scratch.path)
            return InputFile(url, url, entry.size_bytes, RemoteStamp(pattern, entry.path, entry.versions))

        # fsspec has dropped any slash from the end of the path, so it is looked for in the URL.
        walk = Walk(tree, path, only_folders=pattern.partition("::")[0].endswith(("/", "/.")))
        roots = [objects.location_of(match) for match in sorted(walk.matches)]
        return Listing(checked_files(walk, pattern, describe), roots, len(walk.skipped))


def _web_file(objects: WebObjects, url: str, client: StorageClient) -> InputFile:
    """Describe a file on a web server, which has neither folders nor patterns."""
    entry = objects.stat(url)
    if entry.size_bytes is None or not objects.serves_ranges(entry):
        return download(objects, entry, url, client.scratch.path)
    return InputFile(url, url, entry.size_bytes, RemoteStamp(url, entry.path, entry.versions))


def open_output(request: OutputRequest, client: StorageClient) -> Output:
    """Claim an output folder behind a URL."""
    with explained(JobFailed, "Cannot write to", request.folder):
        _connect(request.folder, client)
        return open_bucket(request)


def table_at(folder: str, client: StorageClient) -> Contents | None:
    """Return what a folder holds, or None unless it has a `_SUCCESS` and may be read."""
    with explained(JobFailed, "Cannot write to", folder), suppress(PermissionError):
        objects, path = _connect(folder, client)
        if not isinstance(objects, WebObjects) and objects.find(f"{path.rstrip('/')}/{MANIFEST}"):
            return BucketFolder(folder).contents()
    return None


def _connect(url: str, client: StorageClient) -> tuple[Objects, str]:
    """Return a URL's file system and path, and note the modules that tasks will need to import for them."""
    objects, path = open_objects(url)
    client.modules |= {__name__, type(objects.system).__module__}
    return objects, path
