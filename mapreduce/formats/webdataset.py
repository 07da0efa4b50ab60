"""The reader and writer of WebDataset: tar files in which the members of one sample lie side by side.

A member is called `KEY.EXTENSION`, where the extension is all that follows the first dot of its base name.
"""

import io
import posixpath
import sys
import tarfile
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Integral
from typing import Any, BinaryIO, Unpack

from mapreduce.errors import located
from mapreduce.formats.base.reader import Batch, Reader, in_lists
from mapreduce.formats.base.writer import PairBatch, PartKeywords, Unwritable, Writer
from mapreduce.formats.streams.archives import refusing_damage, tars
from mapreduce.formats.streams.compression import compression_in
from mapreduce.formats.streams.source import Source
from mapreduce.formats.values.arrays import as_numpy
from mapreduce.formats.values.jsonable import NoJsonForm, to_json
from mapreduce.formats.values.libraries import is_numpy, is_tensor
from mapreduce.storage.layout import is_safe

KEY = "__key__"
_SCATTERED = (
    "the members of the sample {key!r} do not lie side by side, or one is a hard link. "
    "Pack it again, as with `tar --sort=name --hard-dereference`."
)


class WebDataset(Reader, Writer):
    """Reads (the shard's path, a sample), and writes each value as a sample.

    A sample is a dict of `__key__` and bytes by extension. The writer also takes a string, an integer,
    anything for `json`, and an array for `npy`.
    """

    unpack = False
    part_extension = ".tar"

    def __init__(self, *, compression: str | None = None, **parts: Unpack[PartKeywords]) -> None:
        super().__init__(compression=compression, **parts)

    def batches(self, source: Source) -> Iterator[Batch]:
        source.compression = compression_in(source.head)
        for samples in in_lists(_samples(source), lambda sample: sum(map(len, sample.values()))):
            keys = [sample[KEY] for sample in samples]
            yield Batch([(source.path, sample) for sample in samples], partial(_place, keys, samples))

    def write_batches(self, batches: Iterator[PairBatch], stream: BinaryIO) -> None:
        keys: set[str] = set()
        for pairs in batches:
            for index, (key, sample) in enumerate(pairs):
                try:
                    stream.writelines(_blocks_of(_new_key(key, sample, keys), sample))
                except (ValueError, NoJsonForm) as error:
                    raise Unwritable(index, str(error)) from None
        stream.write(bytes(2 * tarfile.BLOCKSIZE))


def _place(keys: list[str], samples: list[dict[str, Any]], index: int) -> str:
    return located(f"the sample {keys[index]!r}", record=samples[index])


def _samples(source: Source) -> Iterator[dict[str, Any]]:
    """Yield the samples of a shard. A member that is not wanted is not read."""
    wanted, sample, keys = source.wants.fields, dict[str, Any](), set[str]()
    with refusing_damage(source, "tar"):
        for name, content in tars.members(source):
            key, extension = _parts_of(name)
            if not extension:
                source.stats["members_without_extension"] += 1
                continue
            if key != sample.get(KEY):
                if key in keys:
                    source.fail(_SCATTERED.format(key=key))
                keys.add(key)
                if sample:
                    yield sample
                sample = {KEY: key}
            if extension in sample:
                source.fail(f"the sample {key!r} has two members with the extension {extension!r}.")
            if wanted is None or extension in wanted:
                sample[extension] = content.read()
    if sample:
        yield sample


def _parts_of(name: str) -> tuple[str, str]:
    """Return a member's key, and its extension in lower case."""
    folder, slash, base = name.rpartition("/")
    stem, _, extension = base.partition(".")
    return folder + slash + stem, extension.lower()


def _new_key(key: Any, sample: Any, keys: set[str]) -> str:
    """Return a sample's key, and add it to those of its shard. It is the pair's if the sample has none."""
    if not isinstance(sample, Mapping):
        raise ValueError(f"A sample must be a dict of {KEY!r} and data by extension, not {sample!r:.100}.")
    key = sample.get(KEY, key)
    if not (isinstance(key, str) and is_safe(key) and "." not in posixpath.basename(key)):
        raise ValueError(f"{KEY!r} must be a relative path with no dot in its last name, not {key!r:.100}.")
    if key in keys:
        raise ValueError(f"Two samples have the key {key!r}, so a reader could take them for one.")
    keys.add(key)
    return key


def _blocks_of(key: str, sample: Mapping[Any, Any]) -> Iterator[bytes]:
    """Yield the bytes of a sample's members. They have no time or owner, and so are the same in each run."""
    members = {name: value for name, value in sample.items() if value is not None and str(name)[:2] != "__"}
    if not members:
        raise ValueError(f"The sample {key!r} has no data, so no reader would find it.")
    for extension, value in members.items():
        member = tarfile.TarInfo(f"{key}.{extension}")
        if not extension or _parts_of(member.name) != (key, extension) or "\0" in extension:
            raise ValueError(f"The field {extension!r} is no extension in lower case, such as 'jpg'.")
        data = _as_bytes(extension, value)
        member.size = len(data)
        yield from (member.tobuf(), data, bytes(-len(data) % tarfile.BLOCKSIZE))


def _as_bytes(extension: str, value: Any) -> bytes:
    kind = extension.rpartition(".")[2]
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, str):
        return value.encode()
    if kind == "json":
        return to_json(value)
    if kind == "npy" and (is_numpy(type(value)) or is_tensor(type(value))):
        stream = io.BytesIO()
        array = as_numpy(value) if is_tensor(type(value)) else value
        sys.modules["numpy"].save(stream, array, allow_pickle=False)
        return stream.getvalue()
    if isinstance(value, Integral) and not isinstance(value, bool):
        return b"%d" % int(value)
    raise ValueError(f"The field {extension!r} holds a {type(value).__name__}. Encode it as bytes first.")
