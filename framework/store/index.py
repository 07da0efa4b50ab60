"""Encodes and decodes the index of a bundle: one blob with the files that a task has derived from an input.

An index is a byte with its format's number, and then one frame with a Bundle in MessagePack. Releases
0.1.0 and 0.2.0 wrote the Bundle alone, which never begins with that byte.
"""

import msgspec

from framework.blocks import framed, unframed
from framework.protocol.store_messages import Bundle, encode
from framework.store.blobs import Damaged

FORMAT = b"\x02"


def encode_index(bundle: Bundle) -> bytes:
    """Return the bytes of a bundle's index."""
    return FORMAT + framed(encode(bundle))


def decode_index(index: bytes) -> Bundle:
    """Return the bundle that an index describes. Raises Damaged."""
    try:
        content = unframed(index.removeprefix(FORMAT)) if index.startswith(FORMAT) else index
        return msgspec.msgpack.decode(content, type=Bundle)
    except (ValueError, msgspec.DecodeError):
        raise Damaged from None
