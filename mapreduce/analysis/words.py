"""Finds the words of a text whose syntax is not known: a command, a script in any language, or a query."""

import re
from collections.abc import Iterator

_ENDS = r"""\s'"`|&;<>()"""


def words_in(text: str, joints: str = "") -> Iterator[re.Match[str]]:
    """Yield a match for each word. Blanks, quotes, brackets and the shell's operators divide words.

    So does each character in `joints`. A match has the word as its group `word`.
    The group `redirection` is set if the word comes after a `>`.
    """
    return re.finditer(rf"""(?P<redirection>>\s*["']?)?(?P<word>[^{_ENDS}{re.escape(joints)}]+)""", text)


def names_in(text: str) -> set[str]:
    """Return the parts of its words that may name a variable, a program or a module.

    `$BIN/run-all.sh` gives `BIN` and `run-all.sh`, and also `run`, `all` and `sh`.
    """
    names = set(re.findall(r"\w[\w.+-]*", text))
    return names | {part for name in names for part in re.findall(r"\w+", name)}
