"""Shows a job in Jupyter, as one output that is updated in place. Text on stderr would be red there."""

import sys
import time
from collections import deque
from collections.abc import Sequence

from framework.views import JobView, StageView
from mapreduce.client.progress import Display, shown_stages
from mapreduce.client.result import html_table, html_text
from mapreduce.sizes import format_size

REFRESH_S = 0.25
MOST_BARS = 12
MOST_MESSAGES = 50


def in_notebook() -> bool:
    """Return whether this program runs in a Jupyter kernel."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_shell is not None and hasattr(get_shell(), "kernel")


def choose_display(**kind: bool) -> Display:
    """Return the display that suits where this program runs. The keywords are those of Display."""
    return NotebookDisplay(**kind) if in_notebook() else Display(**kind)


class NotebookDisplay(Display):
    """Shows the job's first line as a heading, then its bars, then its later messages."""

    def __init__(self, **kind: bool) -> None:
        from IPython.display import DisplayHandle

        kind["live"] = False  # A terminal's bars would go to stderr.
        super().__init__(**kind)
        self._handle, self._is_displayed = DisplayHandle(), False
        self._messages: deque[str] = deque(maxlen=MOST_MESSAGES)
        self._heading = ""
        self._stages: Sequence[StageView] = ()
        self._refreshed_at = 0.0

    def tell(self, line: str) -> None:
        """Show a line in the job's output. The first one becomes the heading."""
        if self._heading:
            self._messages.append(line)
        else:
            self._heading = line
        self._refresh()

    def close(self, view: JobView) -> None:
        self._refreshed_at = 0.0  # The last state is drawn however recent the last refresh was.
        super().close(view)

    def _progress(self, view: JobView) -> None:
        """Redraw the bars if they have changed, but not more often than every `REFRESH_S`."""
        stages = shown_stages(view)[-MOST_BARS:]
        if not self._quiet and stages != self._stages and time.monotonic() - self._refreshed_at > REFRESH_S:
            self._stages = stages
            self._refresh()

    def _write(self, text: str) -> None:
        """Put what tasks print on stdout, outside the output that is updated."""
        print(text, end="")

    def _refresh(self) -> None:
        """Draw the job's output, in place of its last state."""
        bars = html_table([_bar(stage) for stage in self._stages])
        after = "\n".join(self._messages)
        html = html_text(self._heading, "pre") + bars
        if after:
            html += html_text(after, "pre")
        shown = {"text/html": html, "text/plain": f"{self._heading}\n{after}".rstrip()}
        if self._is_displayed:
            self._handle.update(shown, raw=True)
        else:
            self._handle.display(shown, raw=True)
        self._is_displayed, self._refreshed_at = True, time.monotonic()


def _bar(stage: StageView) -> list[str]:
    """Return the HTML cells of a stage's row."""
    size = f"{format_size(stage.done_bytes)} of {format_size(stage.total_bytes)}" if stage.total_bytes else ""
    bar = f'<progress value="{stage.fraction_done:.3f}"></progress>'
    return [html_text(stage.title), bar, f"{stage.finished}/{stage.tasks} tasks", size]
