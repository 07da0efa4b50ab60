"""A Link out of a task, which has no sockets: its worker or its client asks for it."""

from collections.abc import Callable

import msgspec

from framework.errors import ClusterError
from framework.protocol.store_messages import Absent, Refusal, StoreReply, StoreRequest, decode_reply, encode

_decode = msgspec.msgpack.Decoder(tuple[str, StoreRequest]).decode


class RelayLink:
    def __init__(self, call: Callable[[bytes], bytes]) -> None:
        self._call = call

    def ask(self, address: str, request: StoreRequest) -> StoreReply:
        return decode_reply(self._call(encode((address, request))))

    def close(self) -> None:
        pass


def pass_on(ask: Callable[[str, StoreRequest], StoreReply], payload: bytes) -> bytes:
    """The other end."""
    try:
        return encode(ask(*_decode(payload)))
    except ClusterError as error:
        return encode(Refusal(str(error), absent=isinstance(error, Absent)))
