"""Turns a walk, which has expanded one input pattern, into a job's input files, or refuses it.

The checks and their messages are the same on a disk, behind a URL and in the store.
"""

import glob
import posixpath
from collections.abc import Callable

from msgspec.structs import replace

from mapreduce.errors import JobFailed, NoMatch
from mapreduce.storage.completeness import Completeness
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.manifest import STAGING
from mapreduce.storage.marks import MarkReader
from mapreduce.storage.table_logs import refuse_logged_tables
from mapreduce.storage.tree import E
from mapreduce.storage.walk import Walk


def checked_files(walk: Walk[E], given: str, describe: Callable[[E], InputFile]) -> list[InputFile]:
    """Return the files of a walk in path order. `given` is the pattern as the user wrote it.

    Raises NoMatch if it found nothing, and JobFailed if its folders may not be read as they are.
    """
    tree = walk.tree
    # The files are described first, so that the checks vouch for the very versions that tasks will read.
    files = {path: describe(walk.files[path]) for path in sorted(walk.files)}

    marks = MarkReader(tree)
    completeness = Completeness(tree, marks)
    tree.each(completeness.check, sorted(walk.part_folders))
    if completeness.has_met_a_table:
        _check_unmoved(walk, given)
    if not walk.is_one_named_file:
        refuse_logged_tables(tree, files, walk.pattern)
    if not walk.matches:
        problem = _why_no_match(walk) + tree.whereabouts()
        raise NoMatch(f"Cannot read the input {given or repr('')}: {problem}.")

    for path in files:
        if "=" in path:  # It may lie in a Hive folder.
            left_out = marks.left_out(path, files[path].size_bytes)
            files[path] = replace(files[path], columns=marks.columns(path), left_out=left_out)
    return list(files.values())


def _check_unmoved(walk: Walk[E], given: str) -> None:
    """Refuse a table that a second walk finds different.

    Its partitions are checked one by one, so only this shows a commit that fell within the first walk.
    """
    tree = walk.tree.afresh()
    if tree is None:
        return
    again = Walk(tree, walk.pattern, only_folders=walk.only_folders)
    if any(posixpath.basename(path) != STAGING for path in walk.paths() ^ again.paths()):
        raise JobFailed(
            f"Cannot read the input {given}: it was changed while it was listed. Run the job again."
        )


def _why_no_match(walk: Walk[E]) -> str:
    if not glob.has_magic(walk.pattern):
        return "there is no such file or folder"
    return "it matches only hidden or marker files" if walk.skipped else "nothing matches it"
