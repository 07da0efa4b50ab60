"""Tells the files of installed packages from the user's own."""

import functools
import os
import site
import sys
from pathlib import Path


@functools.cache
def _library_folders() -> tuple[str, ...]:
    """Return the folders of Python's own library and of installed packages, each with a final slash."""
    folders = [os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)


@functools.lru_cache(maxsize=4096)
def is_installed(path: str) -> bool:
    """Return whether a file belongs to Python or to an installed package, which each worker must have."""
    if path.startswith(_library_folders()) and not os.path.islink(path):
        return True  # Most paths are judged here, without the slow call to `realpath`.
    path = os.path.realpath(path)
    in_a_site = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return path.startswith(_library_folders()) or in_a_site or _is_from_a_wheel(path)


def _is_from_a_wheel(path: str) -> bool:
    """Return whether an installer has put a file on the search path, as `pip install --target` does."""
    for folder in (_real_folder(os.path.abspath(entry)) for entry in sys.path):
        if path.startswith(folder) and path.removeprefix(folder).partition("/")[0] in _installed_in(folder):
            return True
    return False


@functools.cache
def _real_folder(entry: str) -> str:
    return os.path.join(os.path.realpath(entry), "")


@functools.cache
def _installed_in(folder: str) -> set[str]:
    """Return the top-level names that installed packages own in a folder, as their RECORD files say."""
    records = Path(folder).glob("*.dist-info/RECORD")
    lines = (line for record in records for line in record.read_text(errors="replace").splitlines())
    return {line.partition(",")[0].partition("/")[0] for line in lines}
