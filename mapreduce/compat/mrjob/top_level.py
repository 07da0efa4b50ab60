"""Watches the script's top level, which mrjob runs in each task, and which runs only once here.

A job is refused if its top level has looked for a setting or a file that only a task has.
"""

import os
from collections.abc import Collection, Mapping
from contextlib import ExitStack

from mapreduce.errors import JobFailed
from mapreduce.shipping.reuse.fingerprint import Scope
from mapreduce.tasks.reuse.calls import watched_by
from mapreduce.tasks.reuse.watch import Watch


class TopLevel(ExitStack):
    """Observes the script from `begin` until it is closed, which making a job does."""

    def __init__(self) -> None:
        super().__init__()
        self._watch = Watch(Scope(), ignored=())
        self._is_running = False

    def begin(self) -> None:
        """Start to note the variables and files that the script asks for."""
        self._is_running = True
        self.callback(setattr, self, "_is_running", False)
        self.enter_context(watched_by(self._watch))

    def note_variable(self, name: str) -> None:
        """Note a variable that code of ours reads for the script, which the watch would not count."""
        if self._is_running:
            self._watch.read_variable(name)

    def check(self, variables: Collection[str], files: Mapping[str, str]) -> None:
        """Refuse the job if the top level has asked for one of its tasks' variables or files."""
        seen = {(sight.kind, os.fsdecode(sight.name)) for sight in self._watch.seen}
        missed = [f"the setting {name}" for name in variables if ("variable", name) in seen]
        for name, source in files.items():
            if ("file", os.path.abspath(name)) in seen and os.path.realpath(name) != os.path.realpath(source):
                missed.append(f"the job's file {name}")
        if missed:
            raise JobFailed(
                f"The script looks for {min(missed)} while it is imported, but only a task has that, and the "
                "top level runs once, before any task. Move that code into mapper_init() or reducer_init()."
            )


TOP_LEVEL = TopLevel()
