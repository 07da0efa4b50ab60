"""Adapts object storage to Azure: waits for its background copies, and removes its empty folders."""

import time
from contextlib import suppress
from typing import Any

from fsspec.asyn import sync

from mapreduce.storage.objects.base import Objects

POLL_S = 0.25


class AzureObjects(Objects):
    """Makes requests of Azure's blob storage, through adlfs."""

    def remove_folder(self, path: str) -> None:
        """Remove an empty folder, since with a hierarchical namespace folders outlast their files.

        One is deleted as a blob is, and the server refuses that if it is not empty.
        """
        with suppress(Exception):
            if (entry := self.find(path)) and entry.is_folder and not self.children(path):
                self.remove(path)

    def _transfer(self, source: str, target: str) -> None:
        """Copy a blob and wait for the end, since adlfs returns once the copy has begun.

        Azure itself fails a copy that stays pending for too long.
        """
        super()._transfer(source, target)
        while (copy := self._retried(sync, self.system.loop, self._copy_of, target)).status == "pending":
            time.sleep(POLL_S)
        if copy.status != "success":
            raise OSError(f"the copy to {target} ended as {copy.status}: {copy.status_description}")

    async def _copy_of(self, path: str) -> Any:
        """Return the state of the copy that makes this blob."""
        container, name, _ = self.system.split_path(path)
        async with self.system.service_client.get_blob_client(container, name) as blob:
            return (await blob.get_blob_properties()).copy
