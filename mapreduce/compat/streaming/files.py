"""The files that a job's commands find in their working folder."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec.structs import replace

from mapreduce.errors import JobFailed
from mapreduce.planning.builder import PlanBuilder
from mapreduce.storage.inputs import InputFile

_SCRIPT = re.compile(r"[^\s/'\"]+\.(?:py|sh|pl|rb|awk|js|php|R)\b")


def linked(entries: Iterable[str], builder: PlanBuilder) -> dict[str, InputFile]:
    """Return the files of these entries, by their names in the working folder.

    An entry is a file, folder or pattern, perhaps with `#name` after it.
    """
    files: dict[str, InputFile] = {}
    for entry in entries:
        for name, file in _named(entry, builder):
            first = files.setdefault(name, replace(file, name=name, aliases=()))
            if first.location != file.location:
                raise JobFailed(f"Two files would be called {name}. Rename one with #, as in {entry}#other.")
    return files


def _named(entry: str, builder: PlanBuilder) -> Iterator[tuple[str, InputFile]]:
    """Yield each file of one entry, after its name in the working folder."""
    path, link = entry, ""
    if not os.path.exists(entry):  # A file may have a # in its own name.
        path, _, link = entry.partition("#")
    if link.startswith(("/", "~/")) or ".." in link.split("/"):
        raise JobFailed(f"The name after # must be inside the working folder: {entry}")
    path = path.removeprefix("file://")
    path = path.rstrip("/") if "://" in path else os.path.abspath(path)
    # Links may give one file several names, its aliases. It is taken once, and yielded under each.
    by_location = {file.location: file for file in builder.side_files([path]).files.values()}
    for file in by_location.values():
        for name in (file.name, *file.aliases):
            if name.startswith(f"{path}/"):  # The entry is a folder, and this file is in it.
                yield (link or os.path.basename(path)) + name.removeprefix(path), file
            else:
                yield link or os.path.basename(name), file


def scripts_only_of(
    reducer: str, others: Collection[str], files: Mapping[str, InputFile]
) -> dict[str, InputFile]:
    """Return the scripts among the files that the reducer's command names, and the other commands do not.

    Those are not sent with the other commands.
    """
    names = {name for name in _SCRIPT.findall(reducer) if not any(name in other for other in others)}
    return {name: files[name] for name in sorted(names & files.keys())}
