"""S3, where the server itself checks the condition of each write."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from fsspec.asyn import sync

from mapreduce.storage.objects.base import Conflict, ObjectInfo, Objects
from mapreduce.storage.retries import causes, http_status, retry

COPY_BYTES = 128 << 20  # in one request, which must be answered within the client's timeout
MAX_PIECES = 10_000


class S3Objects(Objects):
    def _request(self, operation: str, path: str, **fields: Any) -> Any:
        return retry(self.system.call_s3, operation, **self._address(path), **self.system.req_kw, **fields)

    def _address(self, path: str) -> dict[str, str]:
        bucket, key, _ = self.system.split_path(path)
        return {"Bucket": bucket, "Key": key}

    def children(self, folder: str, prefix: str = "") -> list[ObjectInfo]:
        return list(self._list(folder, prefix, Delimiter="/"))

    def descendants(self, folder: str) -> list[ObjectInfo]:
        return list(self._list(folder, ""))

    def _list(self, folder: str, prefix: str, **fields: str) -> Iterator[ObjectInfo]:
        """s3fs would take the key `m` for the folder `m/`, and begin again after a fault on any page."""
        if not folder:
            raise ValueError("the name of a bucket cannot be a pattern")
        bucket, key = self._address(f"{folder}/").values()
        fields |= {"Bucket": bucket, "Prefix": key + prefix, **self.system.req_kw}
        while True:
            page = retry(self.system.call_s3, "list_objects_v2", **fields)
            for each in page.get("CommonPrefixes", ()):
                yield ObjectInfo(f"{bucket}/{each['Prefix'][:-1]}", 0, {}, is_folder=True)
            for each in page.get("Contents", ()):
                if each["Key"] != key:  # which marks the folder itself
                    yield _entry(f"{bucket}/{each['Key']}", each["Size"], each)
            if not page.get("IsTruncated"):
                return
            fields["ContinuationToken"] = page["NextContinuationToken"]

    def get(self, path: str) -> tuple[bytes, ObjectInfo] | None:
        def get() -> tuple[bytes, ObjectInfo]:
            reply = self.system.call_s3("get_object", **self._address(path), **self.system.req_kw)
            content = sync(self.system.loop, reply["Body"].read)
            return content, _entry(path, len(content), reply)

        try:
            return retry(get)
        except FileNotFoundError:
            return None

    def create(self, path: str, content: bytes) -> None:
        with suppress(Conflict), _conditional():
            self._request("put_object", path, Body=content, IfNoneMatch="*")

    def delete(self, seen: ObjectInfo) -> None:
        with _conditional(), suppress(FileNotFoundError):
            self._request("delete_object", seen.path, **_condition(seen))

    def delete_part(self, seen: ObjectInfo, tombstone: ObjectInfo) -> None:
        """An ETag follows the content, so a late delete would also match an equal part of a later job."""
        self.delete(self.place(tombstone, seen.path, seen))

    def place(self, source: ObjectInfo, target: str, seen: ObjectInfo | None) -> ObjectInfo:
        size_bytes, origin = source.size_bytes or 0, self._address(source.path)
        with _conditional():
            if size_bytes <= COPY_BYTES:
                reply = self._request("copy_object", target, CopySource=origin, **_condition(seen))
                return _entry(target, size_bytes, reply["CopyObjectResult"])
            upload = self._request("create_multipart_upload", target)["UploadId"]
            step, pieces = max(COPY_BYTES, size_bytes // MAX_PIECES + 1), []
            copy = partial(self._request, "upload_part_copy", target, CopySource=origin, UploadId=upload)
            for number, start in enumerate(range(0, size_bytes, step), 1):
                span = f"bytes={start}-{min(start + step, size_bytes) - 1}"
                reply = copy(PartNumber=number, CopySourceRange=span)
                pieces.append({"PartNumber": number, "ETag": reply["CopyPartResult"]["ETag"]})
            whole = {"UploadId": upload, "MultipartUpload": {"Parts": pieces}, **_condition(seen)}
            return _entry(target, size_bytes, self._request("complete_multipart_upload", target, **whole))

    def uploads(self, prefix: str) -> list[Callable[[], None]]:
        bucket, key = self._address(prefix).values()
        fields = {"Bucket": bucket, "Prefix": key}
        aborts: list[Callable[[], None]] = []
        while True:
            page = retry(self.system.call_s3, "list_multipart_uploads", **fields)
            for upload in page.get("Uploads", ()):
                aborts.append(partial(self._abort, f"{bucket}/{upload['Key']}", upload["UploadId"]))
            if not page.get("IsTruncated"):
                return aborts
            fields |= {"KeyMarker": page["NextKeyMarker"], "UploadIdMarker": page["NextUploadIdMarker"]}

    def _abort(self, path: str, upload: str) -> None:
        with suppress(FileNotFoundError):
            self._request("abort_multipart_upload", path, UploadId=upload)


def _entry(path: str, size_bytes: int, reply: dict[str, Any]) -> ObjectInfo:
    return ObjectInfo.of({"name": path, "type": "file", "size": size_bytes, "ETag": reply.get("ETag")})


def _condition(seen: ObjectInfo | None) -> dict[str, str]:
    return {"IfMatch": seen.versions["ETag"]} if seen else {"IfNoneMatch": "*"}


@contextmanager
def _conditional() -> Iterator[None]:
    """S3 answers 404 when the object of a condition, or the source of a copy, is gone."""
    try:
        yield
    except OSError as error:
        if any(http_status(cause) in (404, 412) for cause in causes(error)):
            raise Conflict(str(error)) from error
        raise
