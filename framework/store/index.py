"""The bytes of the index that lists the derived files in a blob.

An index is a byte with its format's number, the checksum of the rest, and a Bundle in MessagePack. Releases
0.1.0 and 0.2.0 wrote the Bundle alone, which never begins with that byte.
"""

import msgspec
from xxhash import xxh3_64_digest

from framework.store.blobs import CHECKSUM_BYTES, Damaged
from framework.store_messages import Bundle, encode

FORMAT = b"\x02"


def encode_index(bundle: Bundle) -> bytes:
    content = encode(bundle)
    return FORMAT + xxh3_64_digest(content) + content


def decode_index(index: bytes) -> Bundle:
    """Return the bundle that an index describes. Raises Damaged."""
    content = index
    if index.startswith(FORMAT):
        rest = index.removeprefix(FORMAT)
        checksum, content = rest[:CHECKSUM_BYTES], rest[CHECKSUM_BYTES:]
        if checksum != xxh3_64_digest(content):
            raise Damaged
    try:
        return msgspec.msgpack.decode(content, type=Bundle)
    except (ValueError, msgspec.DecodeError):
        raise Damaged from None
