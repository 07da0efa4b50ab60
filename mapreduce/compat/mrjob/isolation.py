"""Gives each task of an mrjob script its own environment variables, import path and standard output.

mrjob starts a process for each task. Our processes last longer, so each of these is put back afterwards.
"""

import io
import locale
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from framework.errors import TaskError, reporting_full_scratch
from mapreduce.core.errors import short_repr
from mapreduce.shipping.settings.system import reread_zone

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_STDOUT = 1
_SHOWN_BYTES = 4096


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set variables while the block lasts. As in mrjob, one that ends in PATH is put before what it had."""
    before = {name: os.environ.get(name) for name in variables}
    for name, value in variables.items():
        is_prefix = name.endswith("PATH") and before[name]
        os.environ[name] = f"{value}{os.pathsep}{before[name]}" if is_prefix else value
    _read_again(variables)
    entries = variables["PYTHONPATH"].split(os.pathsep) if "PYTHONPATH" in variables else []
    try:
        with import_path([os.path.abspath(entry) for entry in entries]):
            yield
    finally:
        for name, earlier in before.items():
            if earlier is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = earlier
        _read_again(variables)


def _read_again(variables: Mapping[str, str]) -> None:
    """Have the C library take in those of the variables that it reads only when a process starts."""
    if "TZ" in variables:
        reread_zone()
    if not variables.keys().isdisjoint({"LANG", "LC_ALL", "LC_CTYPE"}):
        with suppress(locale.Error):  # Python also starts without a locale that is not installed.
            locale.setlocale(locale.LC_CTYPE, "")


@contextmanager
def import_path(entries: list[str]) -> Iterator[None]:
    """Put folders and zip files first on `sys.path`, for as long as the block lasts."""
    sys.path[:0] = entries
    try:
        yield
    finally:
        for entry in entries:
            with suppress(ValueError):  # The script has removed it.
                sys.path.remove(entry)


@contextmanager
def refusing_prints(role: str, scratch: Path) -> Iterator[None]:
    """Fail the task at its end if it has printed, since mrjob would have taken that for its output."""
    printed = _Printed()
    stream = io.TextIOWrapper(printed, "utf-8", "backslashreplace", write_through=True)
    with _catching_descriptor(printed, scratch), redirect_stdout(stream):
        yield
    if printed.beginning:
        shown = short_repr(printed.beginning.decode(errors="replace"))
        raise TaskError(
            f"Job failed: the {role} printed {shown}. On Hadoop and with -r local that is part of its "
            "output, which is not supported. Yield results, and print anything else with file=sys.stderr."
        )


@contextmanager
def _catching_descriptor(printed: "_Printed", scratch: Path) -> Iterator[None]:
    """Catch what does not pass through `sys.stdout`, such as the output of a program that the task runs."""
    stream = sys.__stdout__ or io.StringIO()
    stream.flush()
    with reporting_full_scratch():
        caught = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
    with caught:
        original = os.dup(_STDOUT)
        os.dup2(caught.fileno(), _STDOUT)
        try:
            yield
        finally:
            stream.flush()
            os.dup2(original, _STDOUT)
            os.close(original)
        if beginning := os.pread(caught.fileno(), _SHOWN_BYTES, 0):
            printed.write(beginning)


class _Printed(io.BytesIO):
    """Remembers the first thing written, and passes all on to stderr, where a debugger's prompt is seen."""

    beginning = b""

    def write(self, data: "ReadableBuffer") -> int:
        written = bytes(data)
        self.beginning = self.beginning or written
        sys.stderr.write(written.decode(errors="replace"))
        sys.stderr.flush()
        return len(written)
