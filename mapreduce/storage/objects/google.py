"""Google Cloud Storage."""

from collections.abc import Callable
from typing import Any, TypeVar

from mapreduce.storage.objects.base import ObjectInfo, Objects

T = TypeVar("T")


class GoogleObjects(Objects):
    """Makes requests of Google Cloud Storage, through gcsfs."""

    def _retried(self, request: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        try:
            return super()._retried(request, *args, **kwargs)
        except OSError as error:
            if str(error).startswith("Forbidden"):  # This is how gcsfs reports the status 403.
                raise PermissionError(str(error)) from error
            raise

    def descendants(self, folder: str) -> list[ObjectInfo]:
        """Return all the files below a folder, from one listing."""
        return self._find_all(folder)

    def read_whole(self, path: str) -> bytes:
        # Some releases of gcsfs would fetch a large object in ranges, which a compressed one does not allow.
        return bytes(self._retried(self.system.cat_file, path, concurrency=1))
