"""What the submitting program holds while one job uses storage."""

from collections.abc import Callable, Hashable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from framework.home.scratch import Scratch
from mapreduce.storage.inputs import InputFile

_T = TypeVar("_T")


class StorageClient(ExitStack):
    """Holds one job's scratch and connections, and notes for the plan builder what its tasks will need.

    Close it when the job has ended. `on_cluster` says that tasks run on the store's own workers, which reach
    it by themselves.
    """

    def __init__(
        self, job: str, scratch_root: Callable[[], Path], store_token: str | None, *, on_cluster: bool = False
    ) -> None:
        super().__init__()
        self.job, self.store_token, self.on_cluster = job, store_token, on_cluster
        self.modules: set[str] = set()  # what tasks will import in order to reach the data
        # By name, the functions with which the client answers tasks' requests. Any thread may call them.
        self.services: dict[str, Callable[[bytes], bytes]] = {}
        self.copies: dict[str, InputFile] = {}  # input that had to be saved first, by path
        self.warnings: set[str] = set()
        self.passwords: set[str] = set()  # those of the databases that the job reads
        self._scratch_root = scratch_root
        self._fixed: dict[Hashable, Any] = {}

    def fixed(self, source: Hashable, look: Callable[[], _T]) -> _T:
        """Return a table or a database as the job first found it, so that all its steps agree."""
        if source not in self._fixed:
            self._fixed[source] = look()
        return cast(_T, self._fixed[source])

    @cached_property
    def scratch(self) -> Scratch:
        """The job's scratch folder on this machine, which is made when it is first needed."""
        scratch = Scratch(self._scratch_root())
        self.callback(scratch.remove)
        return scratch

    def keep_scratch(self) -> None:
        """Let the scratch folder outlast this process, for a job that may go on after it ends."""
        if "scratch" in vars(self):  # Asking for the property would make the folder.
            self.scratch.keep(self.job)
