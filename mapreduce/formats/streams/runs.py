"""Joins and cuts pieces of text, or of UTF-8, into runs of whole lines."""

from collections.abc import Callable, Iterable, Iterator
from typing import AnyStr, Generic, NoReturn

from mapreduce.core.leaves.text import count_line_feeds

_CONTINUATIONS = bytes(range(0x80, 0xC0))


class Alphabet(Generic[AnyStr]):
    """What cutting needs to know of str or of bytes."""

    def __init__(self, line_feed: AnyStr, carriage_return: AnyStr, length: Callable[[AnyStr], int]) -> None:
        self.ends: tuple[AnyStr, AnyStr] = line_feed, carriage_return
        self.length: Callable[[AnyStr], int] = length  # in characters


TEXT = Alphabet("\n", "\r", len)
UTF_8 = Alphabet(b"\n", b"\r", lambda data: len(data.translate(None, _CONTINUATIONS)))


def in_runs(
    pieces: Iterable[AnyStr],
    alphabet: Alphabet[AnyStr],
    most_chars: int,
    too_long: Callable[[], NoReturn],
    mark: AnyStr | None = None,
) -> Iterator[AnyStr]:
    """Yield runs in which each line has its end, even the last. The first piece loses any `mark`."""
    line_feed, carriage_return = alphabet.ends
    nothing = line_feed[:0]
    unfinished: list[AnyStr] = []  # the pieces of a line whose end is yet to come
    unfinished_chars = 0
    for piece in pieces:
        if mark:
            piece, mark = piece.removeprefix(mark), None
        end = piece.rfind(line_feed) + 1
        end = max(end, piece.rfind(carriage_return, end) + 1)
        if unfinished_chars + len(piece) > most_chars:
            first_line = piece.partition(line_feed)[0].partition(carriage_return)[0]
            if unfinished_chars + alphabet.length(first_line) > most_chars:
                too_long()
        if end:
            unfinished.append(piece[:end])
            yield nothing.join(unfinished)
            unfinished, unfinished_chars = [], 0
        unfinished.append(piece[end:])
        unfinished_chars += alphabet.length(unfinished[-1])
    if any(unfinished):
        yield nothing.join(unfinished) + line_feed


def count_line_ends(text: AnyStr) -> int:
    """Return how many line ends a text has. LF, CRLF and CR each count as one."""
    line_feed, carriage_return = (TEXT if isinstance(text, str) else UTF_8).ends
    count = count_line_feeds(text)
    if carriage_return in text:
        count += text.count(carriage_return) - text.count(carriage_return + line_feed)
    return count


def whole_line_ends(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Pass on chunks so that none but the last ends in a CR, since an LF may follow it."""
    held = b""
    for chunk in chunks:
        chunk = held + chunk
        held = b"\r" if chunk.endswith(b"\r") else b""
        yield chunk.removesuffix(held)
    yield held
