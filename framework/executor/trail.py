"""A few numbers in a file that a task maps into memory, so that they outlast its process.

A task that keeps a **trail** writes there what it is doing, in words of its own. If its process dies or
passes a deadline while the trail is **marked**, the executor starts the attempt again in a new process, and
tells it of each such `Interruption`. The task itself decides when to give up.
"""

import mmap
import time
from array import array
from pathlib import Path

NAME = "trail"
# The first word is nanoseconds on the monotonic clock, or 0. The second is not 0 while the trail is marked.
DEADLINE, MARK = range(2)
_WORD_BYTES = 8


def begin_trail(scratch: Path, words: int) -> "memoryview[int]":
    """Make an attempt's trail of so many words, which are all 0."""
    with (scratch / NAME).open("w+b") as file:
        file.write(bytes(words * _WORD_BYTES))
        file.flush()
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("q")


def read_trail(scratch: Path) -> list[int]:
    """Return the words of an attempt's trail if that is marked, and otherwise none."""
    try:
        words = array("q", (scratch / NAME).read_bytes()).tolist()
    except (OSError, ValueError):
        return []
    return words if len(words) > MARK and words[MARK] else []


def is_overdue(scratch: Path) -> bool:
    """Return whether an attempt has passed the deadline in its trail."""
    now_ns = time.monotonic_ns()  # It is read first, since this process too may be held up.
    words = read_trail(scratch)
    return bool(words) and 0 < words[DEADLINE] < now_ns
