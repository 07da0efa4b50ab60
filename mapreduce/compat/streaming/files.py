"""The files and archives that a job's commands find in their working folder."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from framework.errors import TaskError
from framework.executor.context import TaskContext
from framework.locks import lock
from mapreduce.errors import JobFailed
from mapreduce.planning.builder import PlanBuilder
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.side import fetch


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


def unpacked(archive: InputFile, task: TaskContext) -> Path:
    """A folder that lasts as long as the job. Each worker fills it once."""
    folder = task.site.folder / f"archive-{xxh3_64_hexdigest(os.fsencode(archive.location))}"
    with lock(folder.with_suffix(".lock")):
        if not folder.exists():
            (new := task.scratch / "unpacked").mkdir()
            _unpack(fetch(archive, task), new, archive.location)
            new.rename(folder)
    return folder


def _unpack(path: Path, folder: Path, name: str) -> None:
    import tarfile
    import zipfile
    import zlib

    try:
        if tarfile.is_tarfile(path):
            with tarfile.open(path) as tar:
                # A packed environment links to its Python by an absolute path, which "data" would refuse.
                tar.extraction_filter = getattr(tarfile, "tar_filter", None)  # new in Python 3.11.4
                tar.extractall(folder)
            return
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                os.chmod(archive.extract(member, folder), 0o700)  # zipfile drops the mode of a program.
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise TaskError(f"Job failed: cannot unpack {name} as a tar or zip file: {error}.") from None
