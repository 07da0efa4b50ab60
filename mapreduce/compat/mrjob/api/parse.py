"""`mrjob.parse`: telling URLs from paths."""

import os
from pathlib import Path
from urllib.parse import urlparse

__all__ = ["is_s3_uri", "is_uri", "parse_s3_uri", "to_uri", "urlparse"]


def is_uri(uri: str) -> bool:
    """Return whether it is a URL with a scheme, and not a path."""
    return "://" in uri and bool(urlparse(uri).scheme)


def is_s3_uri(uri: str) -> bool:
    """Return whether it is the URL of an S3 bucket, or of something in one."""
    parts = urlparse(uri)
    return parts.scheme in ("s3", "s3a", "s3n") and bool(parts.netloc)


def parse_s3_uri(uri: str) -> tuple[str, str]:
    """Return the bucket and the key in an S3 URL."""
    if not is_s3_uri(uri):
        raise ValueError(f"{uri} is not an S3 URL")
    bucket, _, key = uri.partition("://")[2].partition("/")
    return bucket, key


def to_uri(path_or_uri: str) -> str:
    """Return a path as a `file://` URL, and a URL as it is."""
    return path_or_uri if is_uri(path_or_uri) else Path(os.path.abspath(path_or_uri)).as_uri()
