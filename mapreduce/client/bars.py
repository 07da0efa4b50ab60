"""A progress bar for each stage, on a terminal."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich import progress
from rich.console import Console
from rich.text import Text

from framework.views import StageView

MOST_BARS = 8


class _Pace(progress.TransferSpeedColumn):
    """Shows a stage's bytes a second, or if it makes limited calls, those and its retries."""

    def render(self, task: progress.Task) -> Text:
        stage: StageView = task.fields["stage"]
        if not (stage.calls and (seconds := task.finished_time or task.elapsed)):
            return super().render(task)
        retries = f", {stage.retries:,} retried" if stage.retries else ""
        return Text(f"{stage.calls / seconds:,.1f} calls/s{retries}", style="progress.data.speed")


class Bars:
    """Draws the bars on stderr, from when it is made until it is closed."""

    def __init__(self) -> None:
        self._progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[tasks]} tasks", justify="right"),
            progress.DownloadColumn(),
            _Pace(),
            progress.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
            console=Console(stderr=True),
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=5,
        )
        self._bars: dict[str, progress.TaskID] = {}
        self._gone: set[str] = set()  # the stages whose bars have made room for later ones
        self._unfinished_line = ""
        self._progress.start()
        self._progress.console.show_cursor()  # It would stay hidden if the program ended before the job.

    def update(self, stages: Sequence[StageView]) -> None:
        """Show the progress of the last few of these stages, and remove the bars of all others."""
        shown = {stage.name: stage for stage in stages[-MOST_BARS:]}
        for name in self._bars.keys() - shown.keys():
            self._progress.remove_task(self._bars.pop(name))
            self._gone.add(name)
        for name, stage in shown.items():
            tasks = f"{stage.finished}/{stage.tasks}"
            if name in self._gone and not stage.running:
                continue  # Its bar would come back at the bottom, out of order.
            if name not in self._bars:
                self._bars[name] = self._progress.add_task(stage.title, tasks=tasks, stage=stage)
            self._progress.update(
                self._bars[name],
                completed=stage.done_bytes,
                total=stage.total_bytes,
                tasks=tasks,
                stage=stage,
            )

    def write(self, text: str) -> None:
        """Print text above the bars. An unfinished line is held back until its end comes."""
        lines, newline, self._unfinished_line = (self._unfinished_line + text).rpartition("\n")
        if newline:
            self._progress.console.out(lines, highlight=False)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the bars off the screen during the `with` block, so that others can write there."""
        live = self._progress.live
        live.transient = True
        live.stop()
        try:
            yield
        finally:
            live.transient = False
            live.start()
            live.console.show_cursor()

    def close(self) -> None:
        """Print what was held back, and leave the bars as they stand."""
        if self._unfinished_line:
            self.write("\n")
        self._progress.stop()
