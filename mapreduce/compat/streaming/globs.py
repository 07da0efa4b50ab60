"""Converts Hadoop's lists and patterns of paths to the patterns that our listing of input files takes."""

import glob
import re
from collections.abc import Iterator

# A piece is an escaped character, a set, a run of stars, or any other character.
_PIECE = re.compile(r"\\.|\[(?:\\.|[^\]\\])+\]|\*+|.", re.DOTALL)


def split_at_commas(text: str) -> list[str]:
    """Split a text at the commas that are outside braces."""
    parts = [""]
    for piece, depth in _pieces(text):
        if piece == "," and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    return parts


def alternatives(pattern: str) -> list[str]:
    """Return a pattern for each choice that the braces allow. Braces may be nested."""
    pieces = list(_pieces(pattern))
    braces = [index for index, (piece, depth) in enumerate(pieces) if piece in "{}" and depth == 1]
    texts = [piece for piece, _ in pieces]
    if len(braces) < 2:
        return ["".join(map(_translated, texts))]
    start, end = braces[:2]
    before = "".join(texts[:start])
    inside = "".join(texts[start + 1 : end])
    after = "".join(texts[end + 1 :])
    return [each for choice in split_at_commas(inside) for each in alternatives(before + choice + after)]


def _pieces(text: str) -> Iterator[tuple[str, int]]:
    """Yield each piece with the number of braces that it is in. A brace counts as inside itself."""
    depth = 0
    for piece in _PIECE.findall(text):
        if piece == "{":
            depth += 1
        yield piece, depth
        if piece == "}" and depth:
            depth -= 1


def _translated(piece: str) -> str:
    """Return one piece of a pattern of Hadoop's as Python's `glob` writes it."""
    if piece.startswith("*"):
        return "*"  # In Hadoop, `**` does not descend into folders.
    if len(piece) == 1:
        return piece
    if piece.startswith("\\"):
        return glob.escape(piece[1])
    negation, members = ("!", piece[2:-1]) if piece[1] in "^!" else ("", piece[1:-1])
    # Our sets have no escapes: `]` stands for itself only at the start, and `-` and `!` at the end.
    escaped = "".join(re.findall(r"\\(.)", members))
    first = "]" if "]" in escaped else ""
    last = "".join(sorted(set(escaped) - {"]"}, key=lambda character: character == "-"))
    plain = re.sub(r"\\.", "", members)
    return f"[{negation}{first}{plain}{last}]"
