"""Recognises command lines that cannot overwrite a file, since they use only known filters such as `cut`."""

import re
from itertools import pairwise

from mapreduce.commands.statuses import GREP
from mapreduce.commands.syntax import CONTROLS, split_at, tokens

_NEVER = "(?!)"  # This pattern matches nothing.
# Each of these programs overwrites a file only if its arguments match its pattern.
_FILTERS = dict.fromkeys(["cat", "comm", "cut", "head", "join", "paste", "tail", "tr", "wc"], _NEVER) | {
    "awk": r"(?s)printf?\b[^}]*[>|]|system|getline|(^| )-[^Fv]",
    "sed": r"[wWe]|(^| )-[^nEr]",
    "sort": r"(^| )-(-|\w*o)",
    "uniq": r"(^| )[^-\d]",
}


def overwrites_nothing(text: str) -> bool:
    """Return True only if the command line certainly overwrites no file."""
    words = tokens(text)
    for operator, target in pairwise(words):
        if operator.is_operator and operator.text in (">", ">|", "&>", "<>") and target.value != "/dev/null":
            return False
    if re.search(r"`|[$<>]\(", text):  # An inner command may do anything.
        return False
    for name, *arguments in split_at(words, CONTROLS):
        writes = _NEVER if GREP.fullmatch(name.value) else _FILTERS.get(name.value)
        if writes is None or re.search(writes, " ".join(token.value for token in arguments)):
            return False
    return True
