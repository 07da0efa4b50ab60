"""Opens the file system of an fsspec URL, and words its errors so that they show no secrets."""

import inspect
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from fsspec import get_filesystem_class
from fsspec.core import url_to_fs

from framework.errors import TaskError, WorkerFault
from mapreduce.errors import JobFailed, NoMatch
from mapreduce.storage.retries import causes, retry, s3_code

# It matches a URL that has a password before its host, or for HTTP any user's name.
_USER = re.compile(
    r"://([^/?#]*:[^/?#]*@|[^/?#@:]*:(?!\d*(?:[/?#:]|$))[^@]*@)|https?://[^/?#]*@", re.IGNORECASE
)
_SECRET_NAME = r"(?:sig|signature|token|secret|password|passwd|pwd|credentials?|key|auth|authorization|jwt)"
_SECRET_PARAMETER = re.compile(rf"[?&;][\w.-]*{_SECRET_NAME}=", re.IGNORECASE)
_SECRET_VARIABLE = re.compile(r"(AWS|AZURE|GOOGLE|FSSPEC)_.*(KEY|TOKEN|SECRET|PASSWORD)")
# These are S3's codes, and the errors of botocore and of Google's and Azure's libraries.
_BAD_CREDENTIALS = {
    *("ExpiredToken", "InvalidAccessKeyId", "InvalidToken", "RequestTimeTooSkewed", "SignatureDoesNotMatch"),
    *("CredentialRetrievalError", "NoCredentialsError", "PartialCredentialsError", "ProfileNotFound"),
    *("ClientAuthenticationError", "DefaultCredentialsError"),
}


class MissingPackage(Exception):
    """Says that this machine lacks what it needs for a kind of URL."""


def connect(url: str) -> tuple[Any, str]:
    """Return a URL's file system, with nothing remembered of its contents, and the path within it."""
    if _USER.search(url) or _SECRET_PARAMETER.search(unquote(url)):
        raise ValueError(
            "the URL holds a password or a token, which would be stored with the job. Give credentials to "
            "each machine instead, as in the AWS variables or fsspec's configuration"
        )
    try:
        system, path = retry(_file_system, url)  # An archive is opened at once, which takes requests.
    except ImportError as error:
        hint = "install mapreduce with its `s3` extra" if re.match("s3a?:", url) else error
        raise MissingPackage(f"a package for this kind of URL is missing: {hint}") from None
    except OSError as error:
        # pyarrow goes on to list every path that it has tried.
        if not (missing := re.match(r"Unable to load (libjvm|libhdfs)", str(error))):
            raise
        hint = "Install Java and Hadoop and set JAVA_HOME and HADOOP_HOME, or use a webhdfs:// URL"
        raise MissingPackage(f"HDFS needs {missing[1]}, which was not found. {hint}") from None
    system.invalidate_cache()
    return system, path


def _file_system(url: str) -> tuple[Any, str]:
    """Return fsspec's file system for a URL, and the path within it."""
    kind = get_filesystem_class(url.partition("://")[0])
    if "::" not in url or _wraps_another(kind):
        system, path = url_to_fs(url)
        return system, path
    # url_to_fs would take the `::` of a key or an address for a chain of file systems.
    return kind(**kind._get_kwargs_from_urls(url)), kind._strip_protocol(url)


def _wraps_another(kind: type) -> bool:
    """Return whether a kind of file system reads a file of another, as an archive's does."""
    return bool({"fo", "target_protocol"} & inspect.signature(kind.__init__).parameters.keys())  # type: ignore[misc]


def url_of(found: str, pattern: str, path: str, system: Any) -> str:
    """Return the URL of a path that was found for `pattern`, whose own path is `path`.

    A path may lack its host, and in `zip://a.txt::s3://b/c.zip` it stands before its archive.
    """
    own = pattern.partition("::")[0] if _wraps_another(type(system)) else pattern
    archive = pattern.removeprefix(own)
    if path and own.rstrip("/").endswith(path):
        return f"{own.rstrip('/').removesuffix(path)}{found}{archive}"
    return f"{system.unstrip_protocol(found)}{archive}"


@contextmanager
def explained(kind: Callable[[str], BaseException], action: str, url: str) -> Iterator[None]:
    """Turn the errors of any file system into `kind`, with a text that is safe to store.

    In place of a TaskError, a fault that another worker may not have is a WorkerFault.
    """
    try:
        yield
    except Exception as error:
        # Such an error has been put into words already.
        if type(error) is kind or isinstance(error, NoMatch):
            raise
        if kind is JobFailed and _is_absence(error):
            kind = NoMatch
        elif kind is TaskError and _is_this_machines(error):
            kind = WorkerFault
        raise kind(f"{action} {_shown(url)}: {reason_for(error)}.") from None


def reason_for(error: BaseException) -> str:
    """Return the words for an error of any file system, with no secret in them."""
    if _is_absence(error):
        return "there is no such file or folder"
    if isinstance(error, FileNotFoundError):  # The HTTP file system raises this for any failure.
        error = error.__cause__ or error
    return _scrubbed(str(error) or repr(error)).rstrip(".")


def _is_absence(error: BaseException) -> bool:
    """Return whether an error means that a file is not there, and does not wrap some other failure."""
    return isinstance(error, FileNotFoundError) and not error.__cause__


def _is_this_machines(error: BaseException) -> bool:
    """Return whether an error comes of this machine's packages or credentials."""
    names = {name for cause in causes(error) for name in (type(cause).__name__, s3_code(cause))}
    return isinstance(error, MissingPackage) or bool(names & _BAD_CREDENTIALS)


def _shown(url: str) -> str:
    """Return a URL without its password or token."""
    if _USER.search(url):
        url = f"{url.partition('://')[0]}://...@{url.rpartition('@')[2]}"
    return re.split(r"[?&;]", url)[0] + "?..." if _SECRET_PARAMETER.search(unquote(url)) else url


def _scrubbed(text: str) -> str:
    """Return a text without the secrets of the environment, or those of any URL in it."""
    for name, secret in os.environ.items():
        if _SECRET_VARIABLE.match(name) and len(secret.strip()) > 3:
            text = text.replace(secret.strip(), f"${name}")
    # Endpoints and redirections can hold what the job's own URLs may not.
    return re.sub(r"\w+://[^\s\"']+", lambda url: _shown(url[0]), text)
