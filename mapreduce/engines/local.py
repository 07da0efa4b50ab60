"""The embedded engine, which runs a job on the cores of this machine, or inline in the calling thread.

Tasks are forked from the template process, which loads while the job is being planned. It starts before
anything slow is imported, here or on the way here.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from framework.executor.template import Template
from framework.system.limits import default_slots, usable_memory_bytes
from mapreduce.engines import Engine, Show
from mapreduce.planning.target import PRELOAD
from mapreduce.sizes import count_of

if TYPE_CHECKING:
    from framework.plan import Demand, Plan
    from framework.protocol.orders import Serve
    from framework.views import JobView


class LocalEngine(Engine):
    """Runs a job in task processes on this machine, or with `inline` in the thread that follows it."""

    name = "local"
    shares_python = True

    def __init__(
        self,
        *,
        inline: bool = False,
        scratch: str | os.PathLike[str] | None = None,
        slots: int | None = None,
        preload: Sequence[str] = PRELOAD,
    ) -> None:
        self.inline = inline
        with ExitStack() as cleanup:
            self._template = None if inline else cleanup.enter_context(closing(Template(preload)))
            from framework.home.folders import Home
            from framework.system.resources import Resources

            self._slots = 1 if inline else slots or default_slots()
            self._scratch_root = Home().scratch_root(scratch)
            # Looking for GPUs takes time, so only a job with needs does.
            self._resources = Resources({}, ())
            self._cleanup = cleanup.pop_all()

    def describe(self) -> str:
        cores = count_of(self._slots, "core")
        return "inline, in this process" if self.inline else f"embedded (local), on {cores}"

    def slots(self) -> int:
        return self._slots

    def slot_bytes(self) -> int:
        return usable_memory_bytes() // self._slots

    def check_needs(self, demand: Demand) -> None:
        """Raise JobFailed if this machine lacks the resources that a stage's tasks ask for."""
        from framework.system.resources import find_resources
        from mapreduce.engines.needs import require

        if not self._resources.amounts:
            self._resources = find_resources()
        require(demand, {"this machine": (self._slots, self._resources.amounts)})

    def holders(self, demand: Demand) -> int:
        from mapreduce.engines.needs import holders_among

        return holders_among(demand, [(self._slots, self._resources.amounts)])

    def scratch_root(self) -> Path:
        return self._scratch_root

    def start(self, plan: Plan, serve: Serve) -> None:
        from framework.embedded import EmbeddedDriver
        from framework.home.scratch import Scratch

        scratch = Scratch(self._scratch_root)
        self._cleanup.callback(scratch.remove)
        self._driver = EmbeddedDriver(plan, self._slots, scratch.path, self._template, serve, self._resources)

    def follow(self, show: Show) -> JobView:
        with closing(self._driver):
            return self._driver.run(show)

    def cancel(self) -> None:
        self._driver.cancel()

    def close(self) -> None:
        self._cleanup.close()
