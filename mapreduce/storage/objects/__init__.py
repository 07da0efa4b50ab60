"""Makes the few requests that jobs need of an fsspec file system, never taking a failure for an absence."""

from mapreduce.storage.objects.azure import AzureObjects
from mapreduce.storage.objects.base import Conflict, ObjectInfo, Objects, same_version
from mapreduce.storage.objects.google import GoogleObjects
from mapreduce.storage.objects.hub import HubObjects
from mapreduce.storage.objects.s3 import S3Objects
from mapreduce.storage.objects.web import WebObjects
from mapreduce.storage.urls import connect

__all__ = ["Conflict", "ObjectInfo", "Objects", "WebObjects", "open_objects", "same_version"]

_KINDS: dict[str, type[Objects]] = {
    "s3": S3Objects,
    "gs": GoogleObjects,
    "gcs": GoogleObjects,
    "abfs": AzureObjects,
    "hf": HubObjects,
    "http": WebObjects,
}


def open_objects(url: str) -> tuple[Objects, str]:
    """Return the objects of a URL's file system, and the URL's path among them."""
    system, path = connect(url)
    protocol = system.protocol if isinstance(system.protocol, str) else system.protocol[0]
    return _KINDS.get(protocol, Objects)(system), path
