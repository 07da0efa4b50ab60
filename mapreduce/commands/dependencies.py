"""On the client: check a command, and find the local files that it names."""

import glob
import os
import re
import subprocess
from collections.abc import Iterator, Sequence

from mapreduce.commands import overwrites
from mapreduce.commands.locales import submitters_locale
from mapreduce.commands.reach import SYSTEM, reach_of, script_at
from mapreduce.commands.script import Script
from mapreduce.commands.syntax import COMMENT, CONTROLS, split_at, tokens
from mapreduce.errors import JobFailed
from mapreduce.planning.builder import PlanBuilder
from mapreduce.storage.side import SideFiles

_INNER_WORD = re.compile(r"(>\s*[\"']?)?([^\s'\"`|&;()<>]+)")
_IN_A_FOLDER = re.compile(r"(?P<folder>[\w.][\w./-]*)/[\w.-]*[*?[][^\s'\"$`]*")  # such as lists/*.txt
_BARE_WORD_BYTES = 16 << 20
# What may come before a file's name in one word, as in `-f/x`, `--file=x`, `-d@x` or `--files=a,b`.
_SHORT_OPTIONS = re.compile(r"-[A-Za-z0-9]+")
_JOINT, _JOINT_IN_OPTION = re.compile("[=@]"), re.compile("[=@,]")


def prepare(
    command: str,
    send: Sequence[str],
    builder: PlanBuilder,
    text: str | None = None,
    *,
    follows_scripts: bool = True,
) -> Script:
    """Check a command, and find all that goes with it.

    `text` is what to run, if that is not the command as it was written. With `follows_scripts`, the files
    that its scripts name are sent as well.
    """
    text = text or command
    _check_syntax(command)
    builder.storage.services.setdefault(overwrites.SERVICE, overwrites.Claims())
    dependencies = sorted({(position, name) for position, name in _paths(text) if _travels(name)})
    names = [*(name for _, name in dependencies), *send]
    inferred = _named_in_code(text, names) if follows_scripts else []
    files = builder.side_files(dict.fromkeys([*names, *inferred]))
    if follows_scripts:
        _check_patterns(command, text, files)
    absolute = tuple(dependency for dependency in dependencies if dependency[1].startswith(("/", "~/")))
    reach = reach_of(text, places_of(files))
    return Script(command, text, files, absolute, submitters_locale(), reach, tuple(inferred))


def _named_in_code(command: str, scripts: Sequence[str]) -> list[str]:
    """Return the files that a command's inner code, or a script, names by a relative path.

    Code often goes on without a file that it cannot open, as awk's `getline` does.
    """
    found = {os.path.normpath(name) for name in scripts}
    added: list[str] = []
    texts = [command, *(script_at(os.path.expanduser(name)) for name in scripts)]
    while texts:
        matches = list(_INNER_WORD.finditer(COMMENT.sub("", texts.pop())))
        # The code makes these itself.
        found.update(os.path.normpath(match[2]) for match in matches if match[1])
        for match in matches:
            name = os.path.normpath(match[2])
            if name in found or name.startswith(("/", "~")) or not _travels(name):
                continue
            # A bare word may be prose, and a large file of that name the job's own input.
            is_quoted = match.string.endswith(("'", '"'), 0, match.start())
            if is_quoted or os.path.getsize(name) <= _BARE_WORD_BYTES:
                found.add(name)
                added.append(name)
                texts.append(script_at(name))
    return added


def _check_patterns(command: str, text: str, sent: SideFiles) -> None:
    """Refuse a pattern for local files that are not sent. The shell would pass it on as plain text."""
    names = set(map(os.path.normpath, sent.files))
    for word in (token.text for token in tokens(text)):
        if (match := _IN_A_FOLDER.fullmatch(word)) and not re.search(r"\bmkdir\b", text):
            paths = filter(os.path.isfile, map(os.path.normpath, glob.glob(word)))
            if unsent := set(paths) - names:
                raise JobFailed(
                    f"Cannot run `{command}`: it runs in a folder of its own, where {word} would not match "
                    f"{min(unsent)}. Give --send {match['folder']}, or an absolute path."
                )


def places_of(sent: SideFiles) -> dict[str, str]:
    """Return where each of the files is, by the name that the command has for it."""
    return {name: file.location for name, file in sent.files.items()}


def _check_syntax(command: str) -> None:
    if not split_at(tokens(command), CONTROLS):
        raise JobFailed("The command is empty.")
    text = command.replace("%(input)", "input")
    try:
        checked = subprocess.run(["bash", "-n", "-c", text], capture_output=True, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise JobFailed("Commands are run by bash, which is not on the PATH.") from None
    if checked.returncode:
        raise JobFailed(f"Cannot run `{command}`:\n{os.fsdecode(checked.stderr).rstrip()}")


def _paths(text: str) -> Iterator[tuple[int, str]]:
    """Whatever may be a file that is read, and where its name begins."""
    words = tokens(text)
    for before, token in zip([None, *words], words, strict=False):
        if token.is_operator or (before and before.is_operator and ">" in before.text):
            continue
        start = token.start + token.text.startswith(("'", '"'))
        yield start, token.value
        for offset, name in _glued(token.value):
            if text.startswith(token.value[:offset], start):
                yield start + offset, name
        for match in _INNER_WORD.finditer(token.text):
            if match[1]:
                continue
            start = token.start + match.start(2)
            yield from ((start + offset, name) for offset, name in _glued(match[2]))
            # Inside `$(./x)` or `sh -c './x'`, a bare word is too likely to be something else.
            if re.search(r"[./]", match[2]):
                yield start, match[2]


def _glued(word: str) -> Iterator[tuple[int, str]]:
    """Yield each part of a word that may be an option's value, after its offset."""
    joints = _JOINT_IN_OPTION if word.startswith("-") else _JOINT
    starts = [joint.end() for joint in joints.finditer(word)]
    if options := _SHORT_OPTIONS.match(word):
        starts += range(2, options.end() + 1)
    for start in starts:
        yield start, word[start:]
    for start in (0, *starts):
        if joint := joints.search(word, start):
            yield start, word[start : joint.start()]


def _travels(name: str) -> bool:
    path = os.path.expanduser(name)
    if os.path.isabs(path) and (path.startswith(SYSTEM) or os.path.dirname(path) in os.get_exec_path()):
        return False
    return os.path.isfile(path) and os.access(path, os.R_OK)
