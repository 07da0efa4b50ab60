"""The step that writes a dataset."""

from copy import copy
from typing import Any

from mapreduce.config import OutputFormat, PathLike, TableMapper
from mapreduce.datasets.prefixes import chain_of, has_union
from mapreduce.datasets.sources import Source, then
from mapreduce.steps.operations import Operation
from mapreduce.tasks.wrappers.base import Label
from mapreduce.tasks.wrappers.files import AsLine
from mapreduce.tasks.wrappers.records import Passing


def written(source: Source, label: Label, path: PathLike, writer: OutputFormat, **keywords: Any) -> Operation:
    """Return the step that writes a source's records to a folder."""
    from mapreduce.formats.columns.table_writer import TableWriter
    from mapreduce.formats.text import Text

    if path is None:  # A step would then give its pairs to the program, and write nothing.
        raise TypeError(f"{label.name}() needs a path or URL")
    mapper: AsLine | Passing = Passing(label)
    if isinstance(writer, Text):
        mapper, writer = AsLine(label), writer.copying_lines()
    elif isinstance(writer, TableWriter):
        if writer.key not in ("key", None):
            raise ValueError("a dataset's records have no keys, so its writer takes no key=")
        writer = copy(writer)
        writer.key = None
    step = then(source, mapper, output_folder=path, writer=writer, **keywords)
    if getattr(writer, "like_input", False):
        _check_files_stay_apart(step)
        step.by_file = True
    return step


def _check_files_stay_apart(last: Operation) -> None:
    """Raise unless the records of each input file can stay apart from the read to this step."""
    chain = chain_of(last)
    refusal = "like_input=True writes one output for each input file, so"
    if not chain or has_union(chain) or not chain[0].reads_files:
        raise ValueError(f"{refusal} the records must come from one read, with no group, sort or union since")
    if any(isinstance(step.mapper, TableMapper) for step in chain[1:]):
        raise ValueError(f"{refusal} map_tables() must come straight after the read")
    if last.partitions:
        raise ValueError(f"{refusal} it takes no partitions=")
