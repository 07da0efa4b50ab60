"""Compresses a file of blocks for its way to a shared scratch, and restores the blocks that come back.

A packed file is a file of blocks like any other, with the same numbers, so a reader still fetches only its
own. Each frame of a packed block is a compressed stretch of the original's bytes, with their headers and
checksums. Its salt is the original's with one more bit set.
"""

from contextlib import closing
from pathlib import Path

from framework.blocks import CHUNK_BYTES, Block, BlockWriter, read_chunks, read_index
from framework.errors import BlockLost
from framework.net.compression import SAMPLE_BYTES, BadCompression, compress, decompress, is_worth_compressing

_PACKED = 1 << 62  # A salt has only 56 bits of its own.


def pack(path: Path, run: str, link_bytes_per_s: float, folder: Path) -> Path:
    """Return the file to upload: a packed copy in `folder` if that would arrive sooner, or else `path`."""
    blocks = [block for block in read_index(path, run) if block.size_bytes]
    if not blocks:
        return path
    packed, middle = folder / "packed", blocks[len(blocks) // 2]
    with path.open("rb") as file:
        # Each block is compressed by itself, so a sample of several would promise too much.
        sample = b"".join(read_chunks(file, middle.offset, min(middle.size_bytes, SAMPLE_BYTES)))
        if not is_worth_compressing(sample, link_bytes_per_s):
            return path
        with closing(BlockWriter(folder)) as writer:
            for block in blocks:
                for chunk in read_chunks(file, block.offset, block.size_bytes):
                    writer.append(block.number, compress(chunk), salt=block.salt | _PACKED)
            writer.publish(packed)
    return packed if packed.stat().st_size < path.stat().st_size else path


def is_packed(block: Block) -> bool:
    return bool(block.salt & _PACKED)


def unpack(blocks: list[Block], into: Path) -> list[Block]:
    """Write the originals of packed blocks to a new file and return them, or raise BlockLost."""
    originals = []
    with into.open("wb") as file:
        for block in blocks:
            start = file.tell()
            try:
                file.writelines(decompress(frame, CHUNK_BYTES) for frame in block.frames())
            except BadCompression:
                damage = f"the blocks of attempt {block.attempt} are damaged"
                raise BlockLost(damage, (block.attempt,)) from None
            salt = block.salt & ~_PACKED
            originals.append(Block(block.attempt, block.number, str(into), start, file.tell() - start, salt))
    return originals
