"""What a person sees of a running job. All of it goes to stderr."""

from __future__ import annotations

import codecs
import sys
import time
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

from framework.errors import START_A_WORKER
from framework.protocol.printed import as_text, split_records
from framework.views import Holdup, JobView, StageView, Update
from mapreduce.client.result import Result
from mapreduce.client.summary import summarise
from mapreduce.errors import JobCancelled, JobFailed
from mapreduce.planning.descriptor import JobDescriptor
from mapreduce.shipping.settings.logs import handle
from mapreduce.sizes import format_size

if TYPE_CHECKING:
    from mapreduce.client.bars import Bars

BARS_AFTER_S = 0.3  # rich takes a tenth of a second to import, which a quick job should not pay
LINE_EVERY_S = 5.0
HOLDUP_AFTER_S = 10.0  # A shorter one can wait for the summary.


class Display:
    """Bars on a terminal when `live`, and otherwise plain lines."""

    def __init__(
        self, *, live: bool = False, quiet: bool = False, errors: bool = False, logs: bool = False
    ) -> None:
        """`logs` says that this program submitted the job. It then gets what its tasks print and log, and
        hears why they cannot start, even if it is `quiet`.
        """
        self._live = live and not quiet and sys.stderr is not None and sys.stderr.isatty()
        self._quiet, self._errors, self._logs = quiet, errors, logs
        self._bars: Bars | None = None
        self._started_at = self._line_at = time.monotonic()
        self._begun: dict[str, float] = {}
        self._done_bytes: dict[str, int] = {}  # at each stage's last line
        self._told: set[str] = set()
        self._waiting = False
        self._holdup: Holdup | None = None
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def say(self, line: str) -> None:
        if not self._quiet:
            self.tell(line)

    def tell(self, line: str) -> None:
        """Even if it is to be quiet."""
        self._write(f"{line}\n")

    def show(self, update: Update) -> None:
        if self._quiet and not self._logs:
            return
        self._pass_on(update.output if self._logs else as_text(update.output))
        if update.job.state == "running":
            self._warn(update.job, has_workers=bool(update.slots))
        if self._live and not self._bars and time.monotonic() - self._started_at > BARS_AFTER_S:
            from mapreduce.client.bars import Bars

            self._bars = Bars()
        self._progress(update.job)

    def _warn(self, view: JobView, *, has_workers: bool) -> None:
        """Of each thing once."""
        if not (has_workers or self._waiting):
            self.tell(f"Waiting for a worker. {START_A_WORKER}")
        self._waiting = not has_workers
        for warning in view.warnings + view.waiting:
            if warning not in self._told:
                self._told.add(warning)
                (self.tell if warning in view.waiting else self.say)(warning)
        if (holdup := view.holdup) and holdup.seconds > HOLDUP_AFTER_S and not self._holdup:
            self._holdup = holdup
            self.say(f"{holdup}\n{holdup.remedy}")

    def _pass_on(self, output: bytes) -> None:
        pieces = list(split_records(output))
        # A handler may write to the terminal, and knows nothing of the bars.
        with self._bars.hidden() if self._bars and pieces[1:] else nullcontext():
            for piece in pieces:
                self._write(self._decode(piece)) if isinstance(piece, bytes) else handle(piece)

    def close(self, view: JobView) -> None:
        self._holdup = view.holdup
        self._progress(view)
        if self._bars:
            self._bars.close()
            self._bars = None

    def _progress(self, view: JobView) -> None:
        stages = shown_stages(view)
        if self._bars:
            self._bars.update(stages)
        if self._live:
            return
        now = time.monotonic()
        if due := now - self._line_at > LINE_EVERY_S:
            self._line_at = now
        for stage in stages:
            begun_at = self._begun.setdefault(stage.name, now)
            if stage.finished == stage.tasks and stage.name not in self._told:
                self._told.add(stage.name)
                self.say(_line(stage, 0))
            elif due and stage.finished < stage.tasks:
                # The pace so far says nothing of a stage that stands still.
                moves = stage.done_bytes > self._done_bytes.get(stage.name, 0)
                self._done_bytes[stage.name] = stage.done_bytes
                self.say(_line(stage, now - begun_at if moves else 0))

    def summary(self, results: list[Result], descriptor: JobDescriptor) -> None:
        if not self._quiet:
            self.say(summarise(results, descriptor, self._holdup))
        elif descriptor.trial and self._logs:  # A forgotten variable must not pass for a full run.
            self.tell(str(descriptor.trial))

    def failure(self, error: JobFailed) -> None:
        """A caller that is waiting gets the exception instead, unless it was Ctrl-C that cancelled."""
        if self._errors or (isinstance(error, JobCancelled) and not self._quiet):
            self.tell(str(error))
            error.shown = True

    def awaiting_debugger(self, view: JobView) -> None:
        if self._errors:
            self.tell(f"Job {view.id} has failed. Its wait() opens the debugger.")

    def _write(self, text: str) -> None:
        if self._bars and text:
            self._bars.write(text)
        elif text and sys.stderr is not None:
            with suppress(OSError, ValueError):  # a closed pipe is no reason to lose the job
                sys.stderr.write(text)
                sys.stderr.flush()


def shown_stages(view: JobView) -> list[StageView]:
    """Minor ones only while they hold things up."""
    return [stage for stage in view.stages if stage.running or (stage.finished and not stage.is_minor)]


def _line(stage: StageView, seconds: float) -> str:
    line = f"{stage.title}: {stage.finished}/{stage.tasks} tasks"
    if stage.total_bytes:
        line += f", {format_size(stage.done_bytes)}"
    if stage.total_bytes and stage.finished < stage.tasks:
        line += f" of {format_size(stage.total_bytes)}"
    if seconds:
        rate = stage.done_bytes / seconds
        left_s = (stage.total_bytes - stage.done_bytes) / rate
        line += f", {format_size(rate)}/s, {max(1, left_s):.0f} s left"
    return line
