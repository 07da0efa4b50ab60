"""What a job needs in order to find its earlier tasks in the cache."""

import os
from collections.abc import Sequence

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest, xxh3_128

from framework.errors import TaskError
from framework.plan import Task
from mapreduce.errors import JobFailed
from mapreduce.formats.source import Split
from mapreduce.planning.builder import PlanBuilder
from mapreduce.storage import local
from mapreduce.storage.inputs import InputFile

# These do not depend on the input's size, or adding a file would change every task's cache key.
SPLIT_BYTES = 32 << 20
PARTITIONS = 16


def content_digests(files: Sequence[InputFile]) -> list[bytes]:
    """A local file is read. Elsewhere its stamp stands for its content, or else it never matches."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(_content_digest, files))


def _content_digest(file: InputFile) -> bytes:
    if not isinstance(file.stamp, local.LocalStamp):
        if not file.stamp.is_exact:
            return os.urandom(16)
        return repr((file.location, file.size_bytes, file.stamp)).encode()
    digest, left = xxh3_128(b"%d" % os.access(file.location, os.X_OK)), file.size_bytes
    try:
        with local.open_unchanged(file) as stream:
            while chunk := stream.read(min(left, 1 << 20)):
                digest.update(chunk)
                left -= len(chunk)
    except TaskError as error:
        raise JobFailed(str(error)) from None
    return digest.digest()


def split_keys(splits: Sequence[Split]) -> list[bytes]:
    """With the file's name, which the user's code can see."""
    files = list({split.file.location: split.file for split in splits}.values())
    digests = dict(zip((file.location for file in files), content_digests(files), strict=True))
    return [digests[s.file.location] + repr((s.file.name, s.start, s.end)).encode() for s in splits]


def pinned(task: Task, key: bytes, builder: PlanBuilder) -> Task:
    """Each machine has its own cache, so a task prefers the same one every time, whoever else has joined."""
    hosts = builder.engine.hosts()
    if task.near or len(hosts) < 2:
        return task
    return replace(task, near=hosts[max(hosts, key=lambda host: xxh3_64_intdigest(key + host.encode()))])
