"""On the client: check a command, and find the local files that it names.

A command runs in a folder of its own, perhaps on another machine, so those files are sent with it.
"""

import glob
import os
import re
import subprocess
from collections.abc import Iterator, Sequence

from mapreduce.analysis.words import words_in
from mapreduce.commands import overwrites
from mapreduce.commands.locales import submitters_locale
from mapreduce.commands.reach import is_system_path, reach_of, script_at
from mapreduce.commands.script import NamedFile, Script
from mapreduce.commands.syntax import COMMENT, CONTROLS, split_at, tokens
from mapreduce.errors import JobFailed
from mapreduce.planning.builder import PlanBuilder
from mapreduce.storage.side import SideFiles

_IN_A_FOLDER = re.compile(r"(?P<folder>[\w.][\w./-]*)/[\w.-]*[*?[][^\s'\"$`]*")  # such as lists/*.txt
_BARE_WORD_BYTES = 16 << 20  # A larger file that code names is sent only if its name is in quotes.
# These may come before a file's name in one word, as in `-f/x`, `--file=x`, `-d@x` or `--files=a,b`.
_SHORT_OPTIONS = re.compile(r"-[A-Za-z0-9]+")
_JOINT, _JOINT_IN_OPTION = re.compile("[=@]"), re.compile("[=@,]")


def prepare(command: str, send: Sequence[str], builder: PlanBuilder, text: str | None = None) -> Script:
    """Check a command, and return it with the files that it, its scripts and `send` name.

    `text` is what to run, if that is not the command as it was written.
    """
    text = text or command
    check_syntax(command)
    named = files_named_in(text)
    names = [*(file.name for file in named), *send]
    inferred = _named_in_code(text, names)
    files = builder.side_files(dict.fromkeys([*names, *inferred]))
    _check_patterns(command, text, files)
    return make_script(command, text, builder, files=files, named=named, inferred=inferred)


def make_script(
    command: str,
    text: str,
    builder: PlanBuilder,
    *,
    files: SideFiles,
    named: Sequence[NamedFile],
    inferred: Sequence[str] = (),
) -> Script:
    """Return a command that is ready for tasks, once it is settled which `files` go with it.

    `named` are those that its text names, and `inferred` those that only its scripts or inner code name.
    """
    # Tasks tell this service which files they may have overwritten, so that it can catch two that clash.
    builder.storage.services.setdefault(overwrites.SERVICE, overwrites.Claims())
    return Script(
        command,
        text,
        files,
        absolute=tuple(file for file in named if file.name.startswith(("/", "~/"))),
        locale=submitters_locale(),
        reach=reach_of(text, places_of(files)),
        inferred=tuple(inferred),
    )


def check_syntax(command: str) -> None:
    """Refuse a command that is empty, or that bash cannot parse."""
    if not split_at(tokens(command), CONTROLS):
        raise JobFailed("The command is empty.")
    # `fm map` replaces `%(input)` with a file's name. Left as it is, bash could not parse it.
    text = command.replace("%(input)", "input")
    try:
        checked = subprocess.run(["bash", "-n", "-c", text], capture_output=True, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise JobFailed("Commands are run by bash, which is not on the PATH.") from None
    if checked.returncode:
        raise JobFailed(f"Cannot run `{command}`:\n{os.fsdecode(checked.stderr).rstrip()}")


def files_named_in(text: str) -> list[NamedFile]:
    """Return the local files that a command names and that must be sent with it, in order."""
    return sorted({NamedFile(start, name) for start, name in _possible_names(text) if _is_to_be_sent(name)})


def places_of(sent: SideFiles) -> dict[str, str]:
    """Return where each of the files is, by the name that the command has for it."""
    return {name: file.location for name, file in sent.files.items()}


def _named_in_code(command: str, scripts: Sequence[str]) -> list[str]:
    """Return the files that a command's inner code, or a script, names by a relative path.

    These must be sent too, since code often goes on in silence without a file that it cannot open, as awk's
    `getline` does.
    """
    settled = {os.path.normpath(name) for name in scripts}
    added: list[str] = []
    unread = [command, *(script_at(os.path.expanduser(name)) for name in scripts)]
    while unread:
        text = COMMENT.sub("", unread.pop())
        matches = list(words_in(text))
        # The code makes the targets of its redirections itself.
        settled.update(os.path.normpath(match["word"]) for match in matches if match["redirection"])
        for match in matches:
            name = os.path.normpath(match["word"])
            if name in settled or name.startswith(("/", "~")) or not _is_to_be_sent(name):
                continue
            # A word without quotes may be mere prose, and a large file of that name may be the job's input.
            is_quoted = text.endswith(("'", '"'), 0, match.start())
            if is_quoted or os.path.getsize(name) <= _BARE_WORD_BYTES:
                settled.add(name)
                added.append(name)
                unread.append(script_at(name))
    return added


def _check_patterns(command: str, text: str, sent: SideFiles) -> None:
    """Refuse a pattern for local files that are not sent. The shell would pass it on as plain text."""
    if re.search(r"\bmkdir\b", text):  # The pattern may be for a folder that the command makes.
        return
    sent_names = set(map(os.path.normpath, sent.files))
    for token in tokens(text):
        if pattern := _IN_A_FOLDER.fullmatch(token.text):
            matched = {os.path.normpath(path) for path in glob.glob(token.text) if os.path.isfile(path)}
            if unsent := matched - sent_names:
                raise JobFailed(
                    f"Cannot run `{command}`: it runs in a folder of its own, where {token.text} would not "
                    f"match {min(unsent)}. Give --send {pattern['folder']}, or an absolute path."
                )


def _possible_names(text: str) -> Iterator[tuple[int, str]]:
    """Yield whatever may be the name of a file that the command reads, after its position in the text."""
    words = tokens(text)
    for before, token in zip([None, *words], words, strict=False):
        is_written = before and before.is_operator and ">" in before.text
        if token.is_operator or is_written:
            continue
        start = token.start + 1 if token.text.startswith(("'", '"')) else token.start
        yield start, token.value
        for offset, name in _glued(token.value):
            # If a quote or an escape comes before the name, its offset is not its place in the text.
            if text.startswith(token.value[:offset], start):
                yield start + offset, name
        for offset, name in _possible_names_within(token.text):
            yield token.start + offset, name


def _possible_names_within(word: str) -> Iterator[tuple[int, str]]:
    """Yield what may name a file in the code that a word holds, as `$(./x)` and `'cat ./x'` do."""
    for match in words_in(word):
        if match["redirection"]:
            continue
        start, inner = match.start("word"), match["word"]
        for offset, name in _glued(inner):
            yield start + offset, name
        if "." in inner or "/" in inner:  # A bare word is too likely to be something else.
            yield start, inner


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


def _is_to_be_sent(name: str) -> bool:
    """Return whether this is a readable local file, and not one that each machine has for itself."""
    path = os.path.expanduser(name)
    if os.path.isabs(path) and (is_system_path(path) or os.path.dirname(path) in os.get_exec_path()):
        return False
    return os.path.isfile(path) and os.access(path, os.R_OK)
