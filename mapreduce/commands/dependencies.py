"""On the client: check a command, and find the local files that it names."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence

from mapreduce.commands import overwrites
from mapreduce.commands.script import Script
from mapreduce.commands.syntax import CONTROLS, split_at, tokens
from mapreduce.errors import JobFailed
from mapreduce.planning.builder import PlanBuilder

# Each machine has its own.
_SYSTEM = ("/bin/", "/sbin/", "/usr/", "/lib/", "/etc/", "/dev/", "/proc/", "/sys/", "/nix/", "/System/")
_INNER_PATH = re.compile(r"(>\s*[\"']?)?([^\s'\"`|&;()<>=]+)")


def prepare(command: str, send: Sequence[str], builder: PlanBuilder, text: str | None = None) -> Script:
    """`text` is what to run, if that is not the command as it was written."""
    text = text or command
    _check_syntax(command)
    builder.storage.services.setdefault(overwrites.SERVICE, overwrites.Claims())
    dependencies = sorted({(position, name) for position, name in _paths(text) if _travels(name)})
    files = builder.side_files(dict.fromkeys([*(name for _, name in dependencies), *send]))
    absolute = tuple(dependency for dependency in dependencies if dependency[1].startswith(("/", "~/")))
    return Script(command, text, files, absolute)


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
        yield token.start + token.text.startswith(("'", '"')), token.value
        # Inside `--file=x.txt`, `$(./x)` or `sh -c './x'`, a bare word is too likely to be something else.
        for match in _INNER_PATH.finditer(token.text):
            if not match[1] and re.search(r"[./]", match[2]):
                yield token.start + match.start(2), match[2]


def _travels(name: str) -> bool:
    path = os.path.expanduser(name)
    if os.path.isabs(path) and (path.startswith(_SYSTEM) or os.path.dirname(path) in os.get_exec_path()):
        return False
    return os.path.isfile(path) and os.access(path, os.R_OK)
