"""What a client and a host say over ssh's standard input and output, one line each."""

from typing import IO, Literal

import msgspec
from msgspec import Struct

MARK = b"mapreduce-ssh:"  # a login script may print too


class Hello(Struct, frozen=True, tag=True):
    version: str
    interface: str


class Start(Struct, frozen=True, tag=True):
    secret: bytes
    slots: int
    scratch: str | None
    interfaces: tuple[str, ...]  # of all the hosts
    member: Literal["master", "backup"] | None
    master: str | None


class Leading(Struct, frozen=True, tag=True):
    address: str


def say(message: Hello | Start | Leading, stream: IO[bytes]) -> None:
    stream.write(MARK + msgspec.json.encode(message) + b"\n")
    stream.flush()


def hear(stream: IO[bytes]) -> Hello | Start | Leading | None:
    """None once the other side is gone."""
    for line in stream:
        if text := line.partition(MARK)[2]:
            message: Hello | Start | Leading = msgspec.json.decode(text, type=Hello | Start | Leading)
            return message
    return None
