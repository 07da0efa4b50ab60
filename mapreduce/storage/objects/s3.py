"""S3, where the server itself checks the condition of each write.

A write is given the entry of its target as it was `seen`, or None if the target must not exist. If the target
has changed since, the server refuses and Conflict is raised.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from fsspec.asyn import sync

from mapreduce.storage.objects.base import Conflict, ObjectInfo, Objects, SmallFile, needed_for_the_commit
from mapreduce.storage.retries import causes, http_status, retry
from mapreduce.storage.urls import MissingPackage

COPY_BYTES = 128 << 20  # One request copies at most this, to end within the client's timeout.
MAX_PIECES = 10_000
LEAST_BOTOCORE = (1, 41)  # Earlier ones do not know the conditions of a copy, and s3fs then leaves them out.

T = TypeVar("T")


class S3Objects(Objects):
    """Makes requests of S3 by its own operations, with s3fs only to sign and send them."""

    def _request(self, operation: str, path: str, **fields: Any) -> Any:
        """Make one of S3's operations on an object, and return its reply."""
        return retry(self.system.call_s3, operation, **self._address(path), **self.system.req_kw, **fields)

    def _address(self, path: str) -> dict[str, str]:
        """Return the bucket and the key of a path, as S3's operations name them."""
        # The key is not taken from s3fs, since some of its releases drop a last slash.
        bucket = self.system.split_path(path)[0]
        return {"Bucket": bucket, "Key": path[len(bucket) + 1 :]}

    def stat(self, path: str) -> ObjectInfo:
        """Return the entry of an object or folder. Raises FileNotFoundError if there is none.

        It asks for the object, and then for the folder. A policy may allow the second and not the first.
        """
        failure: OSError = FileNotFoundError(path)
        try:
            if self._address(path)["Key"]:
                reply = self._unless_absent(path, lambda: self._request("head_object", path))
                return _entry(path, reply["ContentLength"], reply)
        except FileNotFoundError:
            pass
        except PermissionError as denial:
            failure = denial
        # A folder exists if any key lies below it. A path with no slash is the bucket itself.
        if any(page.get("Contents") for page in self._pages(path, "", MaxKeys=1)) or "/" not in path:
            return ObjectInfo.folder(path)
        raise failure

    def _unless_absent(self, path: str, request: Callable[[], T]) -> T:
        """Make a request, and raise FileNotFoundError if it is denied only because the object is absent.

        S3 answers 403 for an object that is not there, unless one may list the whole bucket.
        """
        try:
            return request()
        except PermissionError:
            folder, _, name = path.rpartition("/")
            if not any(entry.path == path and not entry.is_folder for entry in self.children(folder, name)):
                raise FileNotFoundError(path) from None
        return request()  # It may have been created since.

    def children(self, folder: str, prefix: str = "") -> list[ObjectInfo]:
        """Return a folder's entries. Those whose names lack the prefix may be left out."""
        try:
            return list(self._list(folder, prefix, Delimiter="/"))
        except OSError as error:
            if not prefix or 400 not in map(http_status, causes(error)):
                raise
        return self.children(folder)  # S3 Express takes only prefixes that end in a slash.

    def descendants(self, folder: str) -> list[ObjectInfo]:
        return list(self._list(folder, ""))

    def _list(self, folder: str, prefix: str, **fields: Any) -> Iterator[ObjectInfo]:
        bucket, key = self._address(f"{folder}/").values()
        for page in self._pages(folder, prefix, **fields):
            for each in page.get("CommonPrefixes", ()):
                yield ObjectInfo.folder(f"{bucket}/{each['Prefix'][:-1]}")
            for each in page.get("Contents", ()):
                if each["Key"] != key:  # That key only marks the folder itself.
                    yield _entry(f"{bucket}/{each['Key']}", each["Size"], each)

    def _pages(self, folder: str, prefix: str, **fields: Any) -> Iterator[dict[str, Any]]:
        """Yield the pages that list a folder's keys with this prefix.

        s3fs would take the key `m` for the folder `m/`, and would begin again after a fault on any page.
        """
        if not folder:
            raise ValueError("the name of a bucket cannot be a pattern")
        bucket, key = self._address(f"{folder}/").values()
        fields |= {"Bucket": bucket, "Prefix": key + prefix, **self.system.req_kw}
        while True:
            page = retry(self.system.call_s3, "list_objects_v2", **fields)
            yield page
            if not page.get("IsTruncated"):
                return
            fields["ContinuationToken"] = page["NextContinuationToken"]

    def get(self, path: str) -> SmallFile | None:
        """Return a small object's content and entry from one request, or None if there is no such object."""

        def get() -> SmallFile:
            reply = self.system.call_s3("get_object", **self._address(path), **self.system.req_kw)
            content = sync(self.system.loop, reply["Body"].read)
            return SmallFile(content, _entry(path, len(content), reply))

        try:
            return self._unless_absent(path, partial(retry, get))
        except FileNotFoundError:
            return None

    def create(self, path: str, content: bytes) -> None:
        """Write a small object, and do nothing if one exists there."""
        with suppress(Conflict), _conditional():
            self._request("put_object", path, Body=content, IfNoneMatch="*")

    def delete(self, seen: ObjectInfo) -> None:
        with _conditional(), suppress(FileNotFoundError):
            self._request("delete_object", seen.path, **_condition(seen))

    def delete_part(self, seen: ObjectInfo, tombstone: ObjectInfo) -> None:
        """Delete a part, in a way that cannot harm an equal part of a later job.

        An ETag follows the content, so a late delete of the part itself would also match that later part. So
        the part is overwritten with `tombstone`, a small file with content of its own, and that is deleted.
        """
        self.delete(self.place(tombstone, seen.path, seen))

    def place(self, source: ObjectInfo, target: str, seen: ObjectInfo | None) -> ObjectInfo:
        """Copy an object to `target` if that is as it was `seen`, and return the target's new entry."""
        if (source.size_bytes or 0) > COPY_BYTES:
            return self._place_in_pieces(source, target, seen)
        with _conditional():
            reply = self._request(
                "copy_object", target, CopySource=self._address(source.path), **_condition(seen)
            )
        return _entry(target, source.size_bytes or 0, reply["CopyObjectResult"])

    def _place_in_pieces(self, source: ObjectInfo, target: str, seen: ObjectInfo | None) -> ObjectInfo:
        """Copy an object as a multipart upload, whose completion has the condition."""
        size_bytes, origin = source.size_bytes or 0, self._address(source.path)
        step = max(COPY_BYTES, size_bytes // MAX_PIECES + 1)
        pieces = []
        with _conditional():
            upload = self._request("create_multipart_upload", target)["UploadId"]
            copy = partial(self._request, "upload_part_copy", target, CopySource=origin, UploadId=upload)
            for number, start in enumerate(range(0, size_bytes, step), 1):
                if size_bytes > step:
                    last = min(start + step, size_bytes) - 1
                    reply = copy(PartNumber=number, CopySourceRange=f"bytes={start}-{last}")
                else:  # S3 takes no range of a small object.
                    reply = copy(PartNumber=number)
                pieces.append({"PartNumber": number, "ETag": reply["CopyPartResult"]["ETag"]})
            whole = {"UploadId": upload, "MultipartUpload": {"Parts": pieces}, **_condition(seen)}
            return _entry(target, size_bytes, self._request("complete_multipart_upload", target, **whole))

    def _probe_writes(self, source: ObjectInfo) -> list[ObjectInfo]:
        """Try a commit's conditional writes before the job starts, and return the trial files to delete."""
        self.create(source.path, b"second")
        if self.stat(source.path).size_bytes != source.size_bytes:
            raise OSError("the server ignores If-None-Match on a put, so two jobs could both commit there")
        target = f"{source.path}-copy"
        with needed_for_the_commit("a copy with If-None-Match"):
            copy = self._place_or_find(self.place, source, target, None)
        with needed_for_the_commit("a copy with If-Match"):
            copy = self._place_or_find(self.place, source, target, copy)
        with needed_for_the_commit("a copy in pieces with If-Match"):
            return [source, self._place_or_find(self._place_in_pieces, source, target, copy)]

    def _place_or_find(
        self, place: Callable[..., ObjectInfo], source: ObjectInfo, target: str, seen: ObjectInfo | None
    ) -> ObjectInfo:
        """Make a trial copy, and return its entry even if an earlier try has made it."""
        try:
            return place(source, target, seen)
        except Conflict:  # A try whose answer was lost has made the copy.
            return self.stat(target)

    def uploads(self, folder: str) -> list[tuple[str, Callable[[], None]]]:
        """Return the path of each unfinished upload below a folder, with a function that aborts it."""
        bucket, key = self._address(f"{folder}/").values()
        fields = {"Bucket": bucket, "Prefix": key}
        found: list[tuple[str, Callable[[], None]]] = []
        # The right to list them is for a whole bucket, so a policy for one prefix does not give it.
        with suppress(PermissionError):
            while True:
                page = retry(self.system.call_s3, "list_multipart_uploads", **fields)
                for upload in page.get("Uploads", ()):
                    path = f"{bucket}/{upload['Key']}"
                    found.append((path, partial(self._abort, path, upload["UploadId"])))
                if not page.get("IsTruncated"):
                    break
                fields["KeyMarker"] = page["NextKeyMarker"]
                if "NextUploadIdMarker" in page:  # S3 Express has none.
                    fields["UploadIdMarker"] = page["NextUploadIdMarker"]
        return found

    def _abort(self, path: str, upload: str) -> None:
        with suppress(FileNotFoundError):
            self._request("abort_multipart_upload", path, UploadId=upload)


def _entry(path: str, size_bytes: int, reply: dict[str, Any]) -> ObjectInfo:
    return ObjectInfo.of({"name": path, "type": "file", "size": size_bytes, "ETag": reply.get("ETag")})


def _condition(seen: ObjectInfo | None) -> dict[str, str]:
    """Return the fields that make a write depend on its target being as it was seen, or absent."""
    import botocore

    if tuple(map(int, botocore.__version__.split(".")[:2])) < LEAST_BOTOCORE:
        raise MissingPackage(
            f"botocore {botocore.__version__} cannot make a conditional copy. "
            "Install mapreduce with its `s3` extra, which has a later one"
        )
    return {"IfMatch": seen.versions["ETag"]} if seen else {"IfNoneMatch": "*"}


@contextmanager
def _conditional() -> Iterator[None]:
    """Turn a false condition into a Conflict.

    S3 answers 404 when the object of a condition, or the source of a copy, is gone.
    """
    try:
        yield
    except OSError as error:
        if any(http_status(cause) in (404, 412) for cause in causes(error)):
            raise Conflict(str(error)) from error
        raise
