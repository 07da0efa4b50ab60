"""Whether a folder is complete: the one rule for readers on a disk, behind a URL and in the store.

- With our manifest, it must hold the listed parts as they were written, and no other part.
- With another program's `_SUCCESS`, it is taken at that program's word.
- With `_temporary` and no `_SUCCESS`, a job has begun to write it and has not finished.
- With neither, it is a plain folder.
"""

from collections.abc import Callable, Collection
from fnmatch import fnmatchcase

from mapreduce.errors import JobFailed
from mapreduce.storage.manifest import MANIFEST, PART, STAGING, Manifest, Part

_USUAL_PARTS = [
    f"{PART}00000{table}{compression}"
    for table in ("", ".csv", ".jsonl", ".parquet")
    for compression in ("", ".gz", ".bz2", ".xz", ".zst")
]


def selects_parts(pattern: str, names: Collection[str]) -> bool:
    """Whether a pattern for a folder's entries asks for its parts, including any that are missing."""
    parts = [*_USUAL_PARTS, *(name for name in names if name.startswith(PART))]
    return pattern.startswith(PART) or any(fnmatchcase(name, pattern) for name in parts)


def check_complete(
    folder: str,
    names: Collection[str],
    read_manifest: Callable[[], bytes | None],
    intact: Callable[[Part, Manifest], bool],
) -> None:
    """Raises JobFailed. Call it once the files are listed, so that a commit since then is noticed."""
    refusal = f"Cannot read the input {folder}:"
    if MANIFEST not in names and STAGING not in names:
        return
    if MANIFEST not in names or (content := read_manifest()) is None:
        raise JobFailed(
            f"{refusal} a job is writing or replacing its parts, or was stopped while it did. Wait for that "
            f"job or run it again, or remove {STAGING} from the folder to read what is there."
        )
    if manifest := Manifest.decode(content):
        problem = _difference(names, manifest, intact)
    elif Manifest.resembles(content):
        problem = f"its {MANIFEST} is damaged, or is from a later release"
    else:
        return
    if problem:
        raise JobFailed(
            f"{refusal} {problem}. Empty the folder and run its job again, "
            f"or remove {MANIFEST} to read what is there."
        )


def _difference(
    names: Collection[str], manifest: Manifest, intact: Callable[[Part, Manifest], bool]
) -> str | None:
    listed = {part.name for part in manifest.parts}
    # The store keeps the loser of two conflicting writes beside the winner.
    present = {name for name in names if name.startswith((PART, f"{MANIFEST}.conflict-"))}
    if missing := listed - present:
        return f"it lacks {len(missing):,} of the parts that its {MANIFEST} lists, such as {min(missing)}"
    if stray := present - listed:
        return f"{min(stray)} is not part of the output that its {MANIFEST} lists"
    changed = (part.name for part in manifest.parts if not intact(part, manifest))
    return next((f"{name} has been changed since job {manifest.job} wrote it" for name in changed), None)
