"""What a bad disk does to a file of frames."""

import struct
from pathlib import Path

from framework.blocks import HEADER_BYTES


def flipped(content, index):
    return content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]


def stored_frames(path):
    """Each with its header."""
    rest, frames = path.read_bytes(), []
    while rest:
        end = HEADER_BYTES + struct.unpack_from("<Q", rest)[0]
        frames.append(rest[:end])
        rest = rest[end:]
    return frames


def rewrite(path, content):
    """In place, so that a reader that has the file open sees it too."""
    with open(path, "r+b") as file:
        file.write(content)
        file.truncate()


def flip_a_bit(path):
    with open(path, "rb") as file:
        content = file.read()
    rewrite(path, flipped(content, len(content) * 3 // 4))


def cut_inside_a_frame(path):
    rewrite(path, path.read_bytes()[:-1])


def cut_at_a_frames_end(path):
    rewrite(path, b"".join(stored_frames(path)[:-1]))


def swap_two_frames(path):
    *others, one, other, last = stored_frames(path)
    rewrite(path, b"".join([*others, other, one, last]))


def zero_a_frame(path):
    *others, last = stored_frames(path)
    rewrite(path, b"".join([*others, bytes(len(last))]))


DAMAGES = {
    "flipped": flip_a_bit,
    "cut": cut_inside_a_frame,
    "cut at a frame": cut_at_a_frames_end,
    "swapped": swap_two_frames,
    "zeroed": zero_a_frame,
    "missing": Path.unlink,
}


def damage_when_read(monkeypatch, prefix, times=1):
    """In this process, flip a bit of the first files with such a name as they are opened to be read.

    Returns a list of them, which grows.
    """
    damaged, real_open = [], Path.open

    def open_damaged(path, mode="r", *args, **options):
        if mode == "rb" and path.name.startswith(prefix) and path not in damaged and len(damaged) < times:
            damaged.append(path)
            flip_a_bit(path)
        return real_open(path, mode, *args, **options)

    monkeypatch.setattr(Path, "open", open_damaged)
    return damaged
