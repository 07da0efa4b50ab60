"""An input file, as it was when the job was submitted."""

from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

MARKERS = frozenset({"_SUCCESS", "_temporary"})


class InputFile(Struct, frozen=True):
    name: str  # as the submitter would write it
    location: str  # an absolute path or a URL
    size_bytes: int
    stamp: Any  # whatever its place needs in order to know it again
    near: tuple[str, ...] = ()  # workers that hold it


@dataclass
class Listing:
    files: list[InputFile] = field(default_factory=list)
    roots: list[str] = field(default_factory=list)  # what output must not overlap, with links resolved
    skipped: int = 0  # hidden files and job markers


def is_skipped(name: str) -> bool:
    return name.startswith(".") or name in MARKERS
