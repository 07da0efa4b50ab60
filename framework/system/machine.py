"""Identifies this machine among others that share a disk with it, even when its name changes."""

import socket
import sys
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_64_hexdigest


def machine_id() -> str:
    """Return a lasting id of this machine. It is empty if the system has none, as in most containers."""
    with suppress(OSError):
        identity = _hardware_uuid() if sys.platform == "darwin" else _linux_identity()
        if identity:
            return xxh3_64_hexdigest(identity)
    return ""


def kernel_ids() -> set[str]:
    """Return the names by which the running kernel can be recognised.

    Two processes that share one of these see each other's file locks, on any file system.
    """
    ids = {f"host:{socket.gethostname()}:{machine_id()}"}
    with suppress(OSError):
        ids.add(f"boot:{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}")
    return ids


def _linux_identity() -> bytes:
    """Return the machine-id with the address of a physical network card, or nothing if there is no card."""
    # Machines that boot from one image can share a machine-id, but not a network card.
    cards = [path.parent for path in Path("/sys/class/net").glob("*/device")]
    # Type 0 is an address that is built into the card, and not a random or an assigned one.
    fixed = [card for card in cards if (card / "addr_assign_type").read_text().strip() == "0"]
    addresses = sorted((card / "address").read_bytes() for card in fixed)
    if not addresses:
        return b""
    return Path("/etc/machine-id").read_bytes() + addresses[0]


def _hardware_uuid() -> bytes:
    import ctypes  # Only macOS pays for it.

    uuid, no_timeout = ctypes.create_string_buffer(16), (ctypes.c_long * 2)(0, 0)
    status = ctypes.CDLL(None).gethostuuid(uuid, no_timeout)
    return uuid.raw if status == 0 else b""
