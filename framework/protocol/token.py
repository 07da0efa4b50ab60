"""A join token: all that a node or client needs to reach a cluster."""

import base64
import re

from msgspec import Struct

from framework.errors import ClusterError

SECRET_BYTES = 32
_FORM = re.compile(r"mr1-([a-z2-7]{52})@([\w.-]+:\d{1,5}(?:,[\w.-]+:\d{1,5})*)")


class Token(Struct, frozen=True):
    """Holds a cluster's secret, and the addresses of some of its members."""

    secret: bytes
    addresses: tuple[str, ...]

    def __repr__(self) -> str:
        return f"Token(addresses={self.addresses})"

    def text(self) -> str:
        """Return the token as users copy it, with the secret in it."""
        return f"mr1-{base64.b32encode(self.secret).decode().rstrip('=').lower()}@{','.join(self.addresses)}"

    @staticmethod
    def parse(text: str) -> "Token":
        """Return the token that `text` gave, or raise ClusterError."""
        match = _FORM.fullmatch(text.strip())
        if not match:
            # The text is not repeated: it may be most of a secret.
            raise ClusterError("That is not a whole join token. `mapreduce token` on the master prints one.")
        return Token(base64.b32decode(match[1] + "====", casefold=True), tuple(match[2].split(",")))
