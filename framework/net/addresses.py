"""Which of this machine's addresses a node listens on and gives out."""

import socket
from collections.abc import Iterable
from contextlib import suppress

import psutil

from framework.errors import ClusterError

LOOPBACK = "127.0.0.1"
EVERYWHERE = "0.0.0.0"


def is_loopback(address: str) -> bool:
    return address.startswith("127.")


def interface_towards(addresses: Iterable[str]) -> str:
    """The interface that reaches the first of these nodes that is not on loopback."""
    for address in addresses:
        host, _, port = address.rpartition(":")
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((host, int(port)))  # only asks the routing table
            if not is_loopback(interface := probe.getsockname()[0]):
                return str(interface)
    return LOOPBACK


def resolve(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except (OSError, UnicodeError) as error:
        raise ClusterError(f"Cannot bind {host}: {error}. Give an IPv4 address of this machine.") from None


def reachable_as(interface: str) -> str:
    if interface != EVERYWHERE:
        return interface
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    entries = (entry for name, entries in psutil.net_if_addrs().items() if name in up for entry in entries)
    hosts = (entry.address for entry in entries if entry.family == socket.AF_INET)
    return next((host for host in hosts if not is_loopback(host)), LOOPBACK)
