"""Archives that a job's tasks find unpacked in their working folder."""

import os
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from framework.errors import TaskError, reporting_full_scratch
from framework.executor.context import TaskContext
from framework.system.locks import lock


def unpacked(archive: Path, task: TaskContext) -> Path:
    """Return a folder with the archive's content. Each worker fills it once, and it lasts for the job."""
    folder = task.site.folder / f"archive-{xxh3_64_hexdigest(os.fsencode(archive))}"
    with reporting_full_scratch(), lock(folder.with_suffix(".lock")):
        if not folder.exists():
            new = task.scratch / "unpacked"
            new.mkdir()
            _unpack(archive, new)
            new.rename(folder)
    return folder


def _unpack(path: Path, folder: Path) -> None:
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
        raise TaskError(f"Job failed: cannot unpack {path} as a tar or zip file: {error}.") from None
