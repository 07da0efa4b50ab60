"""Which members of an archive are read, by the rules for a folder."""

import posixpath

from mapreduce.formats.streams.source import Source
from mapreduce.storage.inputs import is_skipped


class Contents:
    def __init__(self, source: Source) -> None:
        self._source, self._files, self._folders = source, set[str](), set[str]()
        self._links: dict[str, str] = {}
        self._skipped: set[str] = set()

    def add(self, name: str, link: str | None = None) -> str | None:
        """The path within the archive, unless the member is a hidden file, a marker or a symbolic link."""
        parts = [part for part in posixpath.normpath(name).split("/") if part not in ("", ".", "..")]
        if hidden := next((depth for depth, part in enumerate(parts, 1) if is_skipped(part)), 0):
            self._skipped.add("/".join(parts[:hidden]))
            return None
        if (path := "/".join(parts)) in self._files:
            self._source.fail(f"it holds two versions of {path}. Unpack it, which keeps the last.")
        self._files.add(path)
        self._folders.update("/".join(parts[:depth]) for depth in range(1, len(parts)))
        if link is None:
            return path
        self._links[path] = posixpath.normpath(posixpath.join(posixpath.dirname(path), link))
        return None

    def finish(self) -> None:
        """A link is passed over only because what it leads to is read under its own name."""
        for path, target in self._links.items():
            if target not in self._files and target not in self._folders:
                self._source.fail(
                    f"{path} is a link to {target}, which is not among its files. Unpack it first."
                )
        if self._skipped and self._source.split.start == 0:
            self._source.stats["skipped_members"] += len(self._skipped)
        if self._links and self._source.split.start == 0:
            self._source.stats["skipped_links"] += len(self._links)
