"""`mrjob.util`: the small functions that scripts import."""

import logging
import os
import shlex
import shutil
from collections.abc import Hashable, Iterable, Iterator
from typing import IO, Any

shlex_split = shlex.split


def cmd_line(args: Iterable[object]) -> str:
    """Return the words as one command, quoted for a shell."""
    return shlex.join(map(str, args))


def expand_path(path: str | None) -> str | None:
    """Return a path with `~` and environment variables expanded."""
    return None if path is None else os.path.expanduser(os.path.expandvars(path))


def file_ext(filename: str) -> str:
    """Return all from the first dot that does not begin the name, such as `.tar.gz`."""
    _, dot, extension = filename.lstrip(".").partition(".")
    return dot + extension


def log_to_null(name: str | None = None) -> None:
    """Give a logger a handler that drops its records."""
    logging.getLogger(name).addHandler(logging.NullHandler())


def log_to_stream(
    name: str | None = None,
    stream: IO[str] | None = None,
    format: str | None = None,
    level: int | None = None,
    debug: bool = False,
) -> None:
    """Send a logger's records to a stream, which is stderr by default."""
    handler = logging.StreamHandler(stream)
    handler.setLevel(level or (logging.DEBUG if debug else logging.INFO))
    handler.setFormatter(logging.Formatter(format))
    logger = logging.getLogger(name)
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)


def random_identifier() -> str:
    """Return 16 random hexadecimal digits."""
    return os.urandom(8).hex()


def safeeval(
    expr: str | bytes, globals: dict[str, Any] | None = None, locals: dict[str, Any] | None = None
) -> Any:
    """Read a `repr` back. As in mrjob this is `eval` with few names, so it is only for trusted text."""
    return eval(expr, {"__builtins__": {}, "range": range, "set": set} | (globals or {}), locals)


def to_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the lines in these chunks, with their ends. An empty chunk ends a file, and so a line."""
    line = bytearray()
    for chunk in chunks:
        *ended, rest = chunk.split(b"\n")
        for piece in ended:
            yield bytes(line) + piece + b"\n"
            line.clear()
        line += rest
        if line and not chunk:
            yield bytes(line)
            line.clear()
    if line:
        yield bytes(line)


def unique(items: Iterable[Hashable]) -> Iterator[Hashable]:
    """Yield each item once, in the order of first appearance."""
    return iter(dict.fromkeys(items))


def which(cmd: str, path: str | None = None) -> str | None:
    """Return the path of the program that a command's name stands for, or None."""
    return shutil.which(cmd, path=path)
