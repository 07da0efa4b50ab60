"""What a person sees of a running job. All of it goes to stderr."""

from __future__ import annotations

import codecs
import sys
import time
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from framework.errors import START_A_WORKER
from framework.protocol.printed import as_text, split_records
from framework.views import Holdup, JobView, StageView, Update
from mapreduce.client.result import Result
from mapreduce.client.summary import calls_of, summarise
from mapreduce.errors import JobCancelled, JobFailed
from mapreduce.planning.descriptor import JobDescriptor
from mapreduce.shipping.settings.logs import handle
from mapreduce.sizes import format_size

if TYPE_CHECKING:
    from mapreduce.client.bars import Bars

BARS_AFTER_S = 0.3  # Importing rich takes a tenth of a second, which a quick job should not pay.
QUICK_ANSWER_S = 2.0
LINE_EVERY_S = 5.0
HOLDUP_AFTER_S = 10.0  # A shorter holdup is not announced while the job runs, only in its summary.
WINDING_DOWN = "Waiting for the calls in flight, so that the memo has their results. Ctrl-C gives them up."


class Display:
    """Shows one job's progress, warnings and end, and what its tasks print.

    `live` draws bars if stderr is a terminal, where there would otherwise be plain lines. `quiet` leaves out
    progress and the summary. `errors` prints the job's failure, for a job that nobody may be waiting for.

    `logs` says that this program submitted the job. It then gets what its tasks print and log, and hears why
    they cannot start, even if it is `quiet`.
    """

    def __init__(
        self, *, live: bool = False, quiet: bool = False, errors: bool = False, logs: bool = False
    ) -> None:
        self._live = live and not quiet and sys.stderr is not None and sys.stderr.isatty()
        self._quiet, self._errors, self._logs = quiet, errors, logs
        self._is_question = False
        self._may_get_loud = False
        self._bars: Bars | None = None
        self._started_at = self._line_at = time.monotonic()
        self._begun: dict[str, float] = {}  # when each stage was first shown
        self._done_bytes: dict[str, int] = {}  # how far each stage had come when its last line was printed
        self._told: set[str] = set()  # the warnings, and the finished stages, that have had their line
        self._waiting = False  # whether the last update showed no workers
        self._holdup: Holdup | None = None
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def keep_quiet_unless_slow(self) -> None:
        """Show progress only if the job takes a while, and never a summary."""
        self._is_question, self._may_get_loud, self._quiet = True, not self._quiet, True

    def say(self, line: str) -> None:
        """Print a line, unless the display is quiet."""
        if not self._quiet:
            self.tell(line)

    def tell(self, line: str) -> None:
        """Print a line, even if the display is quiet."""
        self._write(f"{line}\n")

    def show(self, update: Update) -> None:
        """Show what is new in an update of the job."""
        if self._may_get_loud and time.monotonic() - self._started_at > QUICK_ANSWER_S:
            self._may_get_loud = self._quiet = False
            self.say(f"Job {update.job.id}: {update.job.name}")
        if self._quiet and not self._logs:
            return
        self._pass_on(update.output if self._logs else as_text(update.output))
        if update.job.state == "running":
            self._warn(update.job, has_workers=bool(update.slots))
        if (
            self._live
            and not (self._quiet or self._bars)
            and time.monotonic() - self._started_at > BARS_AFTER_S
        ):
            from mapreduce.client.bars import Bars

            self._bars = Bars()
        self._progress(update.job)

    def _warn(self, view: JobView, *, has_workers: bool) -> None:
        """Print each warning that has not been printed yet. Even a quiet display says why tasks wait."""
        if not (has_workers or self._waiting):
            self.tell(f"Waiting for a worker. {START_A_WORKER}")
        self._waiting = not has_workers
        if view.is_winding_down and WINDING_DOWN not in self._told:
            self._told.add(WINDING_DOWN)
            self.tell(WINDING_DOWN)
        for warning in view.warnings + view.waiting:
            if warning not in self._told:
                self._told.add(warning)
                if warning in view.waiting:
                    self.tell(warning)
                else:
                    self.say(warning)
        holdup = view.holdup
        if holdup and holdup.seconds > HOLDUP_AFTER_S and not self._holdup:
            self._holdup = holdup
            self.say(f"{holdup}\n{holdup.remedy}")

    def _pass_on(self, output: bytes) -> None:
        """Print what tasks have printed, and hand what they have logged to this program's loggers."""
        pieces = list(split_records(output))
        has_log_records = len(pieces) > 1
        with ExitStack() as stack:
            # A logging handler may write to the terminal, and knows nothing of the bars.
            if self._bars and has_log_records:
                stack.enter_context(self._bars.hidden())
            for piece in pieces:
                if isinstance(piece, bytes):
                    self._write(self._decode(piece))
                else:
                    handle(piece)

    def close(self, view: JobView) -> None:
        """Show the job's last state, and stop the bars."""
        self._holdup = view.holdup
        self._progress(view)
        if self._bars:
            self._bars.close()
            self._bars = None

    def _progress(self, view: JobView) -> None:
        """Update the bars, or else print a line for each stage that has finished or is due for one."""
        stages = shown_stages(view)
        if self._bars:
            self._bars.update(stages)
        if self._live:
            return
        now = time.monotonic()
        due = now - self._line_at > LINE_EVERY_S
        if due:
            self._line_at = now
        for stage in stages:
            begun_at = self._begun.setdefault(stage.name, now)
            if stage.finished == stage.tasks and stage.name not in self._told:
                self._told.add(stage.name)
                self.say(_line(stage, seconds=0))
            elif due and stage.finished < stage.tasks:
                # The pace so far says nothing of a stage that stands still.
                moves = stage.done_bytes > self._done_bytes.get(stage.name, 0)
                self._done_bytes[stage.name] = stage.done_bytes
                self.say(_line(stage, now - begun_at if moves else 0))

    def summary(self, results: list[Result], descriptor: JobDescriptor) -> None:
        """Print the summary of a job that has succeeded."""
        if not (self._quiet or self._is_question):
            self.say(summarise(results, descriptor, self._holdup))
        elif descriptor.trial and self._logs:
            # A trial is announced even when quiet, since MAPREDUCE_LIMIT may have been left set by mistake.
            self.tell(str(descriptor.trial))

    def failure(self, error: JobFailed) -> None:
        """Print a job's error if `errors` is set, or if the job was cancelled.

        Otherwise the caller that is waiting gets it as an exception.
        """
        if self._errors or (isinstance(error, JobCancelled) and not self._quiet):
            self.tell(str(error))
            error.shown = True

    def awaiting_debugger(self, view: JobView) -> None:
        """Say that a job in the background has failed, and how to open its debugger."""
        if self._errors:
            self.tell(f"Job {view.id} has failed. Its wait() opens the debugger.")

    def _write(self, text: str) -> None:
        if self._bars and text:
            self._bars.write(text)
        elif text and sys.stderr is not None:
            with suppress(OSError, ValueError):  # A closed pipe is no reason to lose the job.
                sys.stderr.write(text)
                sys.stderr.flush()


def shown_stages(view: JobView) -> list[StageView]:
    """Return the stages worth showing: those that run, and the major ones that have finished tasks."""
    return [stage for stage in view.stages if stage.running or (stage.finished and not stage.is_minor)]


def _line(stage: StageView, seconds: float) -> str:
    """Return a stage's line of progress. Given the `seconds` that it has run, add its pace and time left."""
    line = f"{stage.title}: {stage.finished}/{stage.tasks} tasks"
    if stage.total_bytes:
        line += f", {format_size(stage.done_bytes)}"
    if stage.total_bytes and stage.finished < stage.tasks:
        line += f" of {format_size(stage.total_bytes)}"
    if stage.calls:
        line += f", {calls_of(stage.calls, stage.retries)}"
    if seconds:
        rate = stage.done_bytes / seconds
        left_s = (stage.total_bytes - stage.done_bytes) / rate
        pace = f"{stage.calls / seconds:,.1f} calls/s" if stage.calls else f"{format_size(rate)}/s"
        line += f", {pace}, {max(1, left_s):.0f} s left"
    return line
