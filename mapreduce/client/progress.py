"""What a person sees of a running job. All of it goes to stderr."""

from __future__ import annotations

import codecs
import sys
import time
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

from framework.printed import as_text, split_records
from framework.views import Holdup, JobView, StageView, Update
from mapreduce.client.result import Result, title_of
from mapreduce.errors import JobCancelled, JobFailed
from mapreduce.planning.descriptor import JobDescriptor
from mapreduce.shipping.logs import handle
from mapreduce.sizes import count_of, format_size

if TYPE_CHECKING:
    from mapreduce.client.bars import Bars

BARS_AFTER_S = 0.3  # rich takes a tenth of a second to import, which a quick job should not pay
LINE_EVERY_S = 5.0
SHOWN_NOTES = 20
HOLDUP_AFTER_S = 10.0  # A shorter one can wait for the summary.


class Display:
    """Bars on a terminal when `live`, and otherwise plain lines."""

    def __init__(
        self, *, live: bool = False, quiet: bool = False, errors: bool = False, logs: bool = False
    ) -> None:
        """`logs` says that this program submitted the job, so that its handlers want the tasks' records."""
        self._live = live and sys.stderr is not None and sys.stderr.isatty()
        self._quiet, self._errors, self._logs = quiet, errors, logs
        self._bars: Bars | None = None
        self._started_at = self._line_at = time.monotonic()
        self._begun: dict[str, float] = {}
        self._told: set[str] = set()
        self._waiting = False
        self._holdup: Holdup | None = None
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def say(self, line: str) -> None:
        self._write(f"{line}\n")

    def show(self, update: Update) -> None:
        if self._quiet:
            return
        self._pass_on(update.output if self._logs else as_text(update.output))
        waiting = update.job.state == "running" and not update.slots
        if waiting and not self._waiting:
            self.say("Waiting for a worker. Start one with `make worker`.")
        self._waiting = waiting
        for warning in update.job.warnings + update.job.waiting if update.job.state == "running" else ():
            if warning not in self._told:
                self._told.add(warning)
                self.say(warning)
        holdup = update.job.holdup
        if holdup and holdup.seconds > HOLDUP_AFTER_S and not (self._holdup or update.job.has_ended):
            self._holdup = holdup
            self.say(f"{holdup}\n{holdup.remedy}")
        if self._live and not self._bars and time.monotonic() - self._started_at > BARS_AFTER_S:
            from mapreduce.client.bars import Bars

            self._bars = Bars()
        self._progress(update.job)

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
        stages = [stage for stage in view.stages if stage.running or (stage.finished and not stage.is_minor)]
        if self._bars:
            self._bars.update(stages)
        if self._live:
            return
        now = time.monotonic()
        due, self._line_at = (True, now) if now - self._line_at > LINE_EVERY_S else (False, self._line_at)
        for stage in stages:
            begun_at = self._begun.setdefault(stage.name, now)
            if stage.finished == stage.tasks and stage.name not in self._told:
                self._told.add(stage.name)
                self.say(_line(stage, 0))
            elif due and stage.finished < stage.tasks:
                self.say(_line(stage, now - begun_at))

    def summary(self, results: list[Result], descriptor: JobDescriptor) -> None:
        """There is a result for each output. They differ only in what they say of it."""
        result, stats = results[0], results[0].stats
        lines = [f"Job {result.id} succeeded in {stats['seconds']:.2f} s"]
        read = [count_of(stats["records_read"], "record")] if "records_read" in stats else []
        if descriptor.files:
            read.append(f"{format_size(stats['input_bytes'])} in {count_of(descriptor.files, 'file')}")
        if descriptor.skipped_files:
            read.append(f"skipped {count_of(descriptor.skipped_files, 'hidden or marker file')}")
        if stats["skipped_records"]:
            bad = count_of(stats["skipped_records"], "bad record")
            doubt = " and perhaps others that the mapper held" if stats["skips_in_doubt"] else ""
            read.append(f"skipped {bad}{doubt}")
        if "tasks_reused" in stats:
            read.append(f"{count_of(stats['tasks_reused'], 'task')} reused from the cache")
        rows = [("input", ", ".join(read))] if read else []
        rows += [(name, f"{value:,}") for name, value in sorted(result.counters.items())]
        for number, (output, its) in enumerate(zip(descriptor.outputs, results, strict=False)):
            parts = f"{count_of(len(its.files), 'part')}, {format_size(its.stats['output_bytes'])}"
            parts += ", replacing an earlier output" if output.replaces else ""
            where = "in the result" if number in descriptor.in_memory else f"in {output.name} ({parts})"
            rows.append(("output", f"{count_of(its.stats['records_written'], 'record')} {where}"))
        width = max((len(name) for name, _ in rows), default=0)
        lines += [f"  {name:{width}}  {value}" for name, value in rows]
        lines += [str(self._holdup), self._holdup.remedy] if self._holdup else []
        others = (note for other in results[1:] for note in other.notes if note not in result.notes)
        notes = [*others, *result.notes]
        lines += notes[:SHOWN_NOTES]
        if len(notes) > SHOWN_NOTES:
            lines.append(f"... and {len(notes) - SHOWN_NOTES:,} more, in result.notes")
        self.say("\n".join(lines))

    def failure(self, error: JobFailed) -> None:
        """A caller that is waiting gets the exception instead, unless it was Ctrl-C that cancelled."""
        if self._errors or isinstance(error, JobCancelled):
            self.say(str(error))
            error.shown = not self._quiet

    def _write(self, text: str) -> None:
        if self._bars and text:
            self._bars.write(text)
        elif text and not self._quiet and sys.stderr is not None:
            with suppress(OSError, ValueError):  # a closed pipe is no reason to lose the job
                sys.stderr.write(text)
                sys.stderr.flush()


def _line(stage: StageView, seconds: float) -> str:
    line = f"{title_of(stage)}: {stage.finished}/{stage.tasks} tasks, {format_size(stage.done_bytes)}"
    if seconds and stage.done_bytes:
        rate = stage.done_bytes / seconds
        left_s = (stage.total_bytes - stage.done_bytes) / rate
        line += f" of {format_size(stage.total_bytes)}, {format_size(rate)}/s, {left_s:.0f} s left"
    return line
