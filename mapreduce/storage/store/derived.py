"""Lets tasks publish **derived** files: by-products of an input file, which the store shows beside it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from framework.errors import BlockLost, TaskError
from framework.executor.context import TaskContext
from framework.store.bundles import publish
from mapreduce.storage.client import StorageClient
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.store.access import in_task, on_client, service_for
from mapreduce.storage.store.inputs import StoreStamp


@dataclass(frozen=True)
class Derived:
    """Lets tasks leave files in the store for people to look at. They stay while there is room."""

    service: str  # the service through which tasks reach the store

    @staticmethod
    def of(client: StorageClient) -> "Derived":
        """Connect the client to the store, and return what the job's tasks publish with."""
        with on_client(client):
            return Derived(service_for(client))

    def publish(
        self, task: TaskContext, beside: InputFile | None, folder: str, files: Mapping[str, Path | bytes]
    ) -> list[str]:
        """Store files in `folder` under INPUT.d, where INPUT is `beside`, or with no input under /reduce.

        Returns the names of those that could not be stored. An input outside the store gets no files, and no
        names are returned.
        """
        if beside and not isinstance(beside.stamp, StoreStamp):
            return []
        with suppress(TaskError, BlockLost, OSError), in_task(self.service, task) as store:
            return publish(store, beside.stamp.entry.blob if beside else "", folder, files)
        return list(files)
