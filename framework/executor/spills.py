"""The files that a task writes to its scratch in order to read them back itself."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from framework.blocks import BadFrame, FrameWriter, read_frames
from framework.errors import BlockLost, ScratchDamaged, WorkerFault, reporting_full_scratch
from framework.home.scratch import explain_damage


class Spills:
    """Makes one task's spill files, and remembers any fault of its disk.

    Spills are read inside the user's code, where a bare `except:` can swallow any exception. So the task must
    also call `check` before it reports a result.
    """

    def __init__(self, folder: Path | None = None) -> None:
        """Put the files in `folder`. Outside a job there is none, and the temporary folder is used."""
        self.folder = folder
        self._fault: BlockLost | WorkerFault | None = None

    def create(self, kind: str) -> Path:
        """Make an empty file whose name begins with `kind`."""
        folder = self.folder or _temporary_folder()
        path = folder.absolute() / f"{kind}-{os.urandom(8).hex()}"
        with self.guard(folder):
            path.touch(mode=0o600, exist_ok=False)
        return path

    @contextmanager
    def guard(self, path: Path) -> Iterator[None]:
        """Turn whatever goes wrong with this file into a fault of the worker, and remember it."""
        try:
            with self.remembering_faults():
                yield
        except (BadFrame, OSError) as error:
            self._fault = ScratchDamaged(explain_damage(path, error))
            raise self._fault from None

    @contextmanager
    def remembering_faults(self) -> Iterator[None]:
        """Remember a full scratch or a lost block, for `check`."""
        try:
            with reporting_full_scratch():
                yield
        except (BlockLost, WorkerFault) as fault:
            self._fault = fault
            raise

    def check(self) -> None:
        """Raise the last fault again, if there was one."""
        if self._fault:
            raise self._fault


class Extent(NamedTuple):
    """Where one sequence of frames lies in a spill file."""

    offset: int
    size_bytes: int
    salt: int


class SpillFile:
    """Holds sequences of frames. It is open only while it is in use, so a task may have thousands."""

    def __init__(self, spills: Spills, kind: str) -> None:
        self._spills = spills
        self.path = spills.create(kind)

    def write(self, frames: Iterable[bytes]) -> Extent:
        """Append the frames as one sequence."""
        with self._spills.guard(self.path), self.path.open("ab") as file:
            offset, writer = file.tell(), FrameWriter(file)
            for frame in frames:
                writer.write(frame)
        return Extent(offset, writer.size_bytes, writer.salt)

    def read(self, extent: Extent) -> Iterator[bytes]:
        """Yield the frames of one sequence, each once it has been checked."""
        with self._spills.guard(self.path), self.path.open("rb") as file:
            file.seek(extent.offset)
            yield from read_frames(file, extent.salt, extent.size_bytes)

    def read_from(self, file: BinaryIO, extent: Extent) -> list[bytes]:
        """Return the frames of one sequence from this file, which the caller keeps open for many reads."""
        try:
            file.seek(extent.offset)
            return list(read_frames(file, extent.salt, extent.size_bytes))
        except (BadFrame, OSError):
            with self._spills.guard(self.path):  # Entering it takes longer than a short read does.
                raise

    def remove(self) -> None:
        """Delete the file."""
        self.path.unlink(missing_ok=True)


def _temporary_folder() -> Path:
    import tempfile  # It imports `random`, whose generator every task would then have to seed.

    return Path(tempfile.gettempdir())
