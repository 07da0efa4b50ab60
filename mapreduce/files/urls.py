"""fsspec URLs: their file systems, and errors that keep secrets out."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from fsspec.core import url_to_fs

from mapreduce.errors import JobFailed, NoMatch

_USER = re.compile(
    r"://([^/?#]*:[^/?#]*@|[^/?#@:]*:(?!\d*(?:[/?#:]|$))[^@]*@)|https?://[^/?#]*@", re.IGNORECASE
)
_SECRET_NAME = r"(?:sig|signature|token|secret|password|passwd|pwd|credentials?|key|auth|authorization|jwt)"
_SECRET_PARAMETER = re.compile(rf"[?&;][\w.-]*{_SECRET_NAME}=", re.IGNORECASE)
_SECRET_VARIABLE = re.compile(r"(AWS|AZURE|GOOGLE|FSSPEC)_.*(KEY|TOKEN|SECRET|PASSWORD)")


def connect(url: str) -> tuple[Any, str]:
    """The file system, with nothing remembered of its contents, and the path within it."""
    if _USER.search(url) or _SECRET_PARAMETER.search(unquote(url)):
        raise ValueError(
            "the URL holds a password or a token, which would be stored with the job. Give credentials to "
            "each machine instead, as in the AWS variables or fsspec's configuration"
        )
    try:
        system, path = url_to_fs(url)
    except ImportError as error:
        hint = "install mapreduce with its `s3` extra" if re.match("s3a?:", url) else error
        raise ValueError(f"a package for this kind of URL is missing: {hint}") from None
    system.invalidate_cache()
    return system, path


@contextmanager
def explained(kind: Callable[[str], BaseException], action: str, url: str) -> Iterator[None]:
    """Each file system has errors of its own. They become `kind`, with a text that is safe to store."""
    try:
        yield
    except Exception as error:
        if type(error) is kind:
            raise
        missing = isinstance(error, FileNotFoundError)
        cause = error.__cause__ if missing and error.__cause__ else error  # HTTP calls any failure that
        reason = (
            "there is no such file or folder" if missing and cause is error else str(cause) or repr(cause)
        )
        if kind is JobFailed and (isinstance(error, NoMatch) or (missing and cause is error)):
            kind = NoMatch
        raise kind(f"{action} {_shown(url)}: {_scrubbed(reason).rstrip('.')}.") from None


def _shown(url: str) -> str:
    if _USER.search(url):
        url = f"{url.partition('://')[0]}://...@{url.rpartition('@')[2]}"
    return re.split(r"[?&;]", url)[0] + "?..." if _SECRET_PARAMETER.search(unquote(url)) else url


def _scrubbed(text: str) -> str:
    for name, secret in os.environ.items():
        if _SECRET_VARIABLE.match(name) and len(secret.strip()) > 3:
            text = text.replace(secret.strip(), f"${name}")
    # Endpoints and redirections can hold what the job's own URLs may not.
    return re.sub(r"\w+://[^\s\"']+", lambda url: _shown(url[0]), text)
