"""The manifest, which says that an output folder is complete and what it holds."""

import re
from typing import BinaryIO

import msgspec
from msgspec import Struct
from xxhash import xxh3_64

MANIFEST = "_SUCCESS"
STAGING = "_temporary"
PART = "part-"
FORMAT_VERSION = 1


class Part(Struct, frozen=True):
    name: str
    size_bytes: int
    records: int
    xxh3: str


class Origin(Struct, frozen=True):
    """What makes two runs the same job."""

    input: str
    code: str


class Manifest(Struct, frozen=True):
    format: int
    job: str
    origin: Origin
    parts: tuple[Part, ...]
    counters: dict[str, int | float] = {}
    stats: dict[str, int | float] = {}
    notes: tuple[str, ...] = ()
    versions: dict[str, str] = {}  # of parts behind a URL, by their whole path, since a copy has others

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    @staticmethod
    def decode(content: bytes) -> "Manifest | None":
        """None if it is another program's."""
        try:
            manifest = msgspec.json.decode(content, type=Manifest)
        except ValueError:
            return None
        safe = all(part.name.startswith(PART) and "/" not in part.name for part in manifest.parts)
        return manifest if safe and manifest.format <= FORMAT_VERSION else None

    @staticmethod
    def resembles(content: bytes) -> bool:
        """Whether it begins as ours do."""
        return bool(re.match(rb'\{\s*"format": ?\d+,\s*"job"', content))


def digest_of(file: BinaryIO) -> str:
    """As a Part has it."""
    digest = xxh3_64()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()
