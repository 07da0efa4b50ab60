"""Tells what looks like a credential.

A plan is stored in the journal, so a credential is sent only if the job's code holds it.
"""

import functools
import os
import re

SHORTEST_MASKED = 8  # A shorter value is likely to stand in a text by chance.

# The name of a variable or an option that is likely to hold a credential.
_NAME = (
    r"(?i)secret|token(?!iz)|passw|passphrase|credential|private|cookie|webhook|(api|access)key"
    r"|((?<!by)pass|pwd|login)($|[\W_])"
    r"|(^|[\W_])(keys?|pw|pat|auth|authorization|dsn|salt|signature|sas)($|[\W_])"
)
# A password in a URL or a connection string, a key in PEM, or a long run of mixed letters and digits.
_VALUE = (
    r"(?i)://[^/\s]*@|(password|pwd|secret|token|key|sig)\"?\s*[=:]|-----BEGIN"
    r"|(?<![a-z\d])(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{20}"
)


def is_secret(name: str, value: object) -> bool:
    """Return whether a value looks like a credential, by its name or by itself.

    Only text can be one, and not a switch or a small number such as `MAX_TOKENS=100`.
    """
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    if not isinstance(text, str) or re.fullmatch(r"(?i)[\d.]{0,5}|true|false", text):
        return False
    return bool(re.search(_NAME, name) or re.search(_VALUE, text))


def without_secrets(text: str) -> str:
    """Return an error's text without the credentials in this process's environment, since it is stored."""
    for name, value in _secret_variables():
        text = text.replace(value, f"${name}")
    return text


@functools.cache
def _secret_variables() -> list[tuple[str, str]]:
    named = ((name, value) for name, value in os.environ.items() if re.search(_NAME, name))
    return [(name, value) for name, value in named if len(value) >= SHORTEST_MASKED and value[0] != "/"]
