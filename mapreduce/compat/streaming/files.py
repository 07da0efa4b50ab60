"""The files that a job's commands find in their working folder."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from mapreduce.errors import JobFailed
from mapreduce.planning.builder import PlanBuilder
from mapreduce.storage.inputs import InputFile

MOST_SEARCHED_BYTES = 16 << 20
_SCRIPT = re.compile(r"([^\s/]+)(\.(?:py|sh|pl|rb|awk|js|php|R))(?!\S)")


def linked(entries: Iterable[str], builder: PlanBuilder) -> dict[str, InputFile]:
    """By their names in the working folder. An entry is a file, folder or pattern, perhaps with `#name`."""
    files: dict[str, InputFile] = {}
    for entry in entries:
        for name, file in _named(entry, builder):
            if files.setdefault(name, replace(file, name=name, aliases=())).location != file.location:
                raise JobFailed(f"Two files would be called {name}. Rename one with #, as in {entry}#other.")
    return files


def _named(entry: str, builder: PlanBuilder) -> Iterator[tuple[str, InputFile]]:
    path, _, link = (entry, "", "") if os.path.exists(entry) else entry.partition("#")
    if link.startswith(("/", "~/")) or ".." in link.split("/"):
        raise JobFailed(f"The name after # must be inside the working folder: {entry}")
    path = path.removeprefix("file://")
    path = path.rstrip("/") if "://" in path else os.path.abspath(path)
    for file in {file.location: file for file in builder.side_files([path]).files.values()}.values():
        for name in (file.name, *file.aliases):
            if name.startswith(f"{path}/"):
                yield (link or os.path.basename(path)) + name.removeprefix(path), file
            else:
                yield link or os.path.basename(name), file


def without_scripts_of(other: str, files: Mapping[str, InputFile], command: str) -> dict[str, InputFile]:
    """Another command's script stays only if this command, or one of the other files, may mention it."""
    kept = dict(files)
    for stem, extension in _SCRIPT.findall(other):
        rest = {name: file for name, file in kept.items() if name != stem + extension}
        if rest != kept and stem not in command and not any(_may_mention(f, stem) for f in rest.values()):
            kept = rest
    return kept


def _may_mention(file: InputFile, word: str) -> bool:
    if file.size_bytes > MOST_SEARCHED_BYTES or not os.access(file.location, os.R_OK):
        return True
    content = Path(file.location).read_bytes()
    return b"\0" in content or os.fsencode(word) in content  # A binary file may be packed code.
