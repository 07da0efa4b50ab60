"""Says where the dashboard listens, and which token it asks for.

The token and the default port are derived from the cluster's secret, so every master has the same ones.
"""

import hashlib
import re
from dataclasses import dataclass

from framework.errors import ClusterError
from framework.net.addresses import LOOPBACK, resolve

SETTING = "MAPREDUCE_DASHBOARD"
PORTS = range(20_000, 32_000)  # below those that Linux and macOS give to outgoing connections
# HOST, PORT, :PORT or HOST:PORT. A host is never all digits, and a port after one needs its colon.
_FORM = re.compile(r"(?P<host>(?!\d+(?::|$))[\w.-]+)?(?:(?(host):|:?)(?P<port>\d{1,5}))?", re.ASCII)


@dataclass(frozen=True)
class BindAddress:
    """The interface and port that the dashboard is to listen on."""

    host: str = LOOPBACK
    port: int | None = None  # None for the cluster's own, 0 for any that is free

    @staticmethod
    def parse(text: str) -> "BindAddress | None":
        """Return the address that the user's setting names, or None for `off`."""
        if text == "off":
            return None
        match = _FORM.fullmatch(text)
        if not match or int(match["port"] or 0) > 65535:
            raise ClusterError(
                f"The dashboard cannot listen on {text!r}. Give --dashboard or {SETTING} "
                "a port, a host, HOST:PORT or `off`."
            )
        port = int(match["port"]) if match["port"] else None
        return BindAddress(resolve(match["host"] or LOOPBACK), port)


def token_of(secret: bytes) -> str:
    """Return the dashboard's token, from which the cluster's secret cannot be worked out."""
    return _derive(secret, b"dashboard token").hex()


def port_of(secret: bytes) -> int:
    """Return the port that this cluster's dashboard has by default."""
    return PORTS[int.from_bytes(_derive(secret, b"dashboard port")) % len(PORTS)]


def _derive(secret: bytes, purpose: bytes) -> bytes:
    return hashlib.blake2b(purpose, key=secret, digest_size=16).digest()
