"""The files that a script finds in its working folder."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from framework.executor.context import TaskContext
from mapreduce.compat.archives import unpacked
from mapreduce.compat.mrjob.api.util import expand_path
from mapreduce.compat.mrjob.definition import JobDefinition
from mapreduce.errors import JobFailed


@dataclass
class Uploads:
    """Lists what a task's working folder holds, and where the submitter has each thing."""

    files: dict[str, str] = field(default_factory=dict)  # each name in the folder, and the submitter's file
    archives: dict[str, str] = field(default_factory=dict)  # the same, for those that are unpacked
    folders: list[str] = field(default_factory=list)  # the subfolders to make
    importable: list[str] = field(default_factory=list)  # the names of the files that go on `sys.path`
    arguments: dict[str, str] = field(default_factory=dict)  # each file option's name in the folder, by path

    @classmethod
    def of(cls, job: JobDefinition) -> Uploads:
        """Return the uploads that a job's class and its command line ask for."""
        uploads, options = cls(), job.options
        for given in (*job.files(), *options.upload_files):
            uploads._add(given, uploads.files)
        for given in (*job.archives(), *options.upload_archives):
            uploads._add(given, uploads.archives)
        for given in (*job.dirs(), *options.upload_dirs):
            uploads._add_folder(given)
        uploads.importable = [uploads._add(given, uploads.files) for given in options.py_files]
        for dest in job._mr_file_options:
            value = getattr(options, dest)
            # mrjob sends no default, so a script may have one that is missing and that it never opens.
            is_default = value == job.arg_parser.get_default(dest)
            paths = [value] if isinstance(value, str) else value
            for given in paths or ():
                if given and (not is_default or os.path.isfile(given)):
                    uploads.arguments[given] = uploads._add(given, uploads.files, may_rename=True)
        return uploads

    def sources(self) -> list[str]:
        """Return the submitter's paths, each once, to be given as a step's side files."""
        return list(dict.fromkeys([*self.files.values(), *self.archives.values()]))

    def lay_out(self, folder: Path, side_file: Callable[[str], Path], task: TaskContext) -> None:
        """Make a task's working folder, with links to the side files and the unpacked archives."""
        for name in ("", *self.folders):
            (folder / name).mkdir(parents=True, exist_ok=True)
        for name, source in self.files.items():
            (folder / name).symlink_to(side_file(source))
        for name, source in self.archives.items():
            (folder / name).symlink_to(unpacked(side_file(source), task))

    def _add(self, given: str, kind: dict[str, str], *, may_rename: bool = False) -> str:
        """Add a file to `kind`, which is `files` or `archives`, and return its name in the folder."""
        path, name = _path_and_name(given)
        if os.path.isdir(path):
            raise JobFailed(f"Cannot send {path} as a file: it is a folder. Give it in DIRS or --dirs.")
        while self._is_taken(name) and kind.get(name) != path:
            if not may_rename:
                raise JobFailed(f"Two of the job's files are called {name}. Rename one, as in {path}#other.")
            name = f"other-{name}"
        kind[name] = path
        return name

    def _add_folder(self, given: str) -> None:
        """Add a folder, as its subfolders and each of the files in them."""
        path, name = _path_and_name(given)
        if not os.path.isdir(path):
            raise JobFailed(f"Cannot send {path} as a folder: there is no such folder on this machine.")
        if name in self.files or name in self.archives:
            raise JobFailed(f"Two of the job's files are called {name}. Rename one, as in {path}#other.")
        for folder, _, names in os.walk(path, followlinks=True):
            inner = os.path.normpath(os.path.join(name, os.path.relpath(folder, path)))
            self.folders.append(inner)
            self.files |= {os.path.join(inner, each): os.path.join(folder, each) for each in names}

    def _is_taken(self, name: str) -> bool:
        return name in self.files or name in self.archives or name in self.folders


def _path_and_name(given: str) -> tuple[str, str]:
    """Return the absolute path or URL of an upload, and its name, which `path#name` may give."""
    path, name = given, ""
    if "#" in os.path.basename(given):
        path, _, name = given.rpartition("#")
    path = expand_path(path) or ""
    path = path if "://" in path else os.path.abspath(path)
    if name in (".", ".."):
        raise JobFailed(f"Cannot send {path} under the name {name!r}.")
    return path, name or os.path.basename(path)
