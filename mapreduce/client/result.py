"""What a program gets back from a job."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from framework.errors import printable, sendable
from framework.plan import Calls, Rerun
from framework.views import JobView, StageView
from mapreduce.config import Finished
from mapreduce.sizes import count_of

SHOWN_ROWS = 10


@dataclass(frozen=True)
class Result(Finished):
    """One output of a job that has succeeded. It can be the input of another."""

    id: str
    engine: str
    files: list[str]  # the parts, in order
    counters: Counter[str]
    stats: dict[str, Any]
    notes: tuple[str, ...] = ()  # such as the records that were skipped
    _pairs: Iterable[tuple[Any, Any]] | None = field(default=None, repr=False)
    profile: dict[str, float] = field(default_factory=dict, repr=False)  # seconds by function, if asked for
    _reruns: tuple[Rerun, ...] = field(default=(), repr=False)  # why tasks were not reused, for the summary
    _calls: tuple[tuple[Calls, int], ...] = field(default=(), repr=False)  # how the functions were run
    _agreed: dict[str, bytes] = field(default_factory=dict, repr=False)  # as in its metrics

    def __hash__(self) -> int:
        return hash(self.id)  # It may be a key in a step's `{input: mapper}`.

    @property
    def has_pairs(self) -> bool:
        return self._pairs is not None

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        if self._pairs is None:
            raise TypeError(
                "only the program that submits a job with no output folder can iterate over its result; "
                "this job's pairs are in result.files"
            )
        return iter(self._pairs)

    def _repr_html_(self) -> str:
        """Return the table of its first pairs or files that Jupyter shows."""
        records = self.stats.get("records_written", 0)
        title = f"Result of job {self.id}: {count_of(records, 'record')}"
        if self._pairs is None:
            head, total = ["file"], len(self.files)
            rows: Sequence[Sequence[str]] = [[printable(file)] for file in self.files[:SHOWN_ROWS]]
        else:
            head, total, rows = ["key", "value"], records, first_pairs(self)
        cells = [[html_text(cell) for cell in row] for row in rows]
        if total > len(rows):
            cells.append([f"and {total - len(rows):,} more"])
        return f"<p>{html_text(title, 'b')}</p>{html_table(cells, head)}"


class Status(str):
    """One of "running", "succeeded", "failed" and "cancelled", with the job's progress as attributes."""

    state: str
    stages: tuple[StageView, ...]
    counters: Counter[str]
    error: str

    @staticmethod
    def of(view: JobView) -> "Status":
        status = Status(view.state)
        status.state, status.stages, status.error = view.state, view.stages, view.error
        status.counters = Counter(view.metrics.counters)
        return status


def first_pairs(result: Result) -> list[tuple[str, str]]:
    """Return a result's first pairs as short text, or none if they are in files or another program's."""
    from mapreduce.core.errors import short_repr

    pairs = islice(result._pairs or (), SHOWN_ROWS)
    return [(printable(short_repr(key)), printable(short_repr(value))) for key, value in pairs]


def html_text(text: str, tag: str = "code") -> str:
    """Escape text for a notebook, which finds formulas between dollar signs except in `code` and `pre`."""
    from html import escape

    return f"<{tag}>{escape(sendable(text))}</{tag}>"


def html_table(rows: Sequence[Sequence[str]], head: Sequence[str] = ()) -> str:
    """Return a table of cells that are HTML already, or nothing if there are no rows."""

    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{cell}</{tag}>' for cell in cells) + "</tr>"

    top = f"<thead>{row(head, 'th')}</thead>" if head else ""
    return f"<table>{top}<tbody>{''.join(row(cells, 'td') for cells in rows)}</tbody></table>" if rows else ""
