"""Which of this machine's addresses a node listens on and gives out."""

import socket
from collections.abc import Iterable
from contextlib import suppress

import psutil

from framework.errors import ClusterError

LOOPBACK = "127.0.0.1"
EVERYWHERE = "0.0.0.0"


def is_loopback(address: str) -> bool:
    """Return whether only this machine can reach an IPv4 address."""
    return address.startswith("127.")


def interface_towards(addresses: Iterable[str]) -> str:
    """Return this machine's address on the route to the first node that is elsewhere, or else loopback."""
    for address in addresses:
        host, _, port = address.rpartition(":")
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((host, int(port)))  # This sends nothing, and only consults the routing table.
            interface: str = probe.getsockname()[0]
            if not is_loopback(interface):
                return interface
    return LOOPBACK


def resolve(host: str) -> str:
    """Return the IPv4 address of a host to listen on. Raises ClusterError if it has none."""
    try:
        return socket.gethostbyname(host)
    except (OSError, UnicodeError) as error:
        raise ClusterError(f"Cannot bind {host}: {error}. Give an IPv4 address of this machine.") from None


def reachable_as(interface: str) -> str:
    """Return the address that others should dial for a node that listens on this interface."""
    if interface != EVERYWHERE:
        return interface
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    for name, entries in psutil.net_if_addrs().items():
        for entry in entries:
            if name in up and entry.family == socket.AF_INET and not is_loopback(entry.address):
                return entry.address
    return LOOPBACK
