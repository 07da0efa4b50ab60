"""Chooses which members of an archive are read, by the same rules as for the files of a folder."""

import posixpath

from mapreduce.formats.streams.source import Source
from mapreduce.storage.inputs import is_skipped


class Contents:
    """Notes the members of an archive one by one, and says which of them are to be read."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._files: set[str] = set()
        self._folders: set[str] = set()
        self._links: dict[str, str] = {}  # the target of each symbolic link
        self._skipped: set[str] = set()  # hidden files, markers and hidden folders

    def add(self, name: str, link: str | None = None) -> str | None:
        """Note a member, and return its path within the archive if it is to be read.

        Hidden files and markers such as `_SUCCESS` are not read. Nor is a symbolic link, whose target is
        given as `link`.
        """
        parts = [part for part in posixpath.normpath(name).split("/") if part not in ("", ".", "..")]
        for depth, part in enumerate(parts, 1):
            if is_skipped(part):
                self._skipped.add("/".join(parts[:depth]))
                return None
        path = "/".join(parts)
        if path in self._files:
            self._source.fail(f"it holds two versions of {path}. Unpack it, which keeps the last.")
        self._files.add(path)
        self._folders.update("/".join(parts[:depth]) for depth in range(1, len(parts)))
        if link is None:
            return path
        self._links[path] = posixpath.normpath(posixpath.join(posixpath.dirname(path), link))
        return None

    def finish(self) -> None:
        """Check the symbolic links, and count the members that were passed over.

        A link may be passed over only because what it leads to is read under its own name.
        """
        for path, target in self._links.items():
            if target not in self._files and target not in self._folders:
                self._source.fail(
                    f"{path} is a link to {target}, which is not among its files. Unpack it first."
                )
        if self._source.split.start > 0:
            return  # Every split of a zip sees all its members, and only the first counts them.
        if self._skipped:
            self._source.stats["skipped_members"] += len(self._skipped)
        if self._links:
            self._source.stats["skipped_links"] += len(self._links)
