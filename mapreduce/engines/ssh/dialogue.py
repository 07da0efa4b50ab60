"""What a client and a host say over ssh's standard input and output, one line each."""

from typing import IO, Literal

import msgspec
from msgspec import Struct

MARK = b"mapreduce-ssh:"  # It marks our lines, since a login script may print too.


class Hello(Struct, frozen=True, tag=True):
    """A host's first line: what it runs, and the address at which ssh reached it."""

    version: str
    interface: str


class Start(Struct, frozen=True, tag=True):
    """Tells a host which nodes to start, and where the master is unless the host is to be it."""

    secret: bytes
    slots: int
    scratch: str | None
    interfaces: tuple[str, ...]  # of all the hosts
    member: Literal["master", "backup"] | None
    master: str | None


class Leading(Struct, frozen=True, tag=True):
    """Says that the first host's master is ready at this address."""

    address: str


def say(message: Hello | Start | Leading, stream: IO[bytes]) -> None:
    """Send a message as one line."""
    stream.write(MARK + msgspec.json.encode(message) + b"\n")
    stream.flush()


def hear(stream: IO[bytes]) -> Hello | Start | Leading | None:
    """Wait for the next message and return it, or None once the other side is gone."""
    for line in stream:
        if text := line.partition(MARK)[2]:
            message: Hello | Start | Leading = msgspec.json.decode(text, type=Hello | Start | Leading)
            return message
    return None
