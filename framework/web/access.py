"""Where the dashboard listens and the token that it asks for. Every master of a cluster derives the same."""

import hashlib
import re
from dataclasses import dataclass

from framework.errors import ClusterError
from framework.net.addresses import LOOPBACK, resolve

SETTING = "MAPREDUCE_DASHBOARD"
PORTS = range(20_000, 32_000)  # below those that Linux and macOS give to outgoing connections
_FORM = re.compile(r"(?P<host>(?!\d+(?::|$))[\w.-]+)?(?:(?(host):|:?)(?P<port>\d{1,5}))?", re.ASCII)


@dataclass(frozen=True)
class BindAddress:
    host: str = LOOPBACK
    port: int | None = None  # None for the cluster's own, 0 for any that is free

    @staticmethod
    def parse(text: str) -> "BindAddress | None":
        if text == "off":
            return None
        match = _FORM.fullmatch(text)
        if not match or int(match["port"] or 0) > 65535:
            raise ClusterError(
                f"The dashboard cannot listen on {text!r}. Give --dashboard or {SETTING} "
                "a port, a host, HOST:PORT or `off`."
            )
        return BindAddress(resolve(match["host"] or LOOPBACK), int(match["port"]) if match["port"] else None)


def token_of(secret: bytes) -> str:
    return _derive(secret, b"dashboard token").hex()


def port_of(secret: bytes) -> int:
    return PORTS[int.from_bytes(_derive(secret, b"dashboard port")) % len(PORTS)]


def _derive(secret: bytes, purpose: bytes) -> bytes:
    return hashlib.blake2b(purpose, key=secret, digest_size=16).digest()
