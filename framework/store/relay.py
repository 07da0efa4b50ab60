"""Lets a task reach the store. A task has no sockets, so its worker or its client passes its requests on."""

from collections.abc import Callable

import msgspec

from framework.errors import ClusterError
from framework.protocol.store_messages import Absent, Refusal, StoreReply, StoreRequest, decode_reply, encode

_decode = msgspec.msgpack.Decoder(tuple[str, StoreRequest]).decode


class RelayLink:
    """Hands each request to a function that takes its bytes and returns the reply's."""

    def __init__(self, send: Callable[[bytes], bytes]) -> None:
        self._send = send

    def ask(self, address: str, request: StoreRequest) -> StoreReply:
        return decode_reply(self._send(encode((address, request))))

    def close(self) -> None:
        pass


def pass_on(ask: Callable[[str, StoreRequest], StoreReply], payload: bytes) -> bytes:
    """Send on a request that a RelayLink has encoded, and return the bytes of the reply or of a refusal."""
    try:
        return encode(ask(*_decode(payload)))
    except ClusterError as error:
        return encode(Refusal(str(error), absent=isinstance(error, Absent)))
