"""Azure's blobs, which are copied in the background."""

import time
from typing import Any

from fsspec.asyn import sync

from mapreduce.storage.objects.base import Objects

POLL_S = 0.25


class AzureObjects(Objects):
    def _transfer(self, source: str, target: str) -> None:
        """adlfs returns once the copy has begun. Azure itself fails one that stays pending for too long."""
        super()._transfer(source, target)
        while (copy := self._call(sync, self.system.loop, self._copy_of, target)).status == "pending":
            time.sleep(POLL_S)
        if copy.status != "success":
            raise OSError(f"the copy to {target} ended as {copy.status}: {copy.status_description}")

    async def _copy_of(self, path: str) -> Any:
        container, name, _ = self.system.split_path(path)
        async with self.system.service_client.get_blob_client(container, name) as blob:
            return (await blob.get_blob_properties()).copy
