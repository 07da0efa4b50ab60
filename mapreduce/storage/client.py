"""What the submitting program holds while one job uses storage."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from framework.home.scratch import Scratch
from mapreduce.storage.inputs import InputFile


class StorageClient(ExitStack):
    """Close it when the job has ended. It also notes what tasks will need, for the plan builder to read."""

    def __init__(
        self, job: str, scratch_root: Callable[[], Path], store_token: str | None, *, on_cluster: bool = False
    ) -> None:
        """`on_cluster` says that tasks run on the store's own workers, which reach it by themselves."""
        super().__init__()
        self.job, self.store_token, self.on_cluster = job, store_token, on_cluster
        self.modules: set[str] = set()  # that tasks will import in order to reach the data
        self.services: dict[str, Callable[[bytes], bytes]] = {}  # that tasks may call, from any thread
        self.copies: dict[str, InputFile] = {}  # of input that had to be saved first, by their paths
        self.warnings: set[str] = set()
        self._scratch_root = scratch_root

    @cached_property
    def scratch(self) -> Scratch:
        scratch = Scratch(self._scratch_root())
        self.callback(scratch.remove)
        return scratch

    def keep_scratch(self) -> None:
        """For a job that may go on after this process ends."""
        if "scratch" in vars(self):
            self.scratch.keep(self.job)
