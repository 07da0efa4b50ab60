"""Finds a step's writer, and checks that it fits the step's other options."""

import os
from typing import cast

from mapreduce.config import Finished, Items, MapReduce, Step
from mapreduce.errors import JobFailed
from mapreduce.formats.base.writer import Writer
from mapreduce.formats.columns.table_writer import TableWriter
from mapreduce.formats.pickles import Frames
from mapreduce.formats.text import Text
from mapreduce.storage.client import StorageClient


def writer_of(config: MapReduce, client: StorageClient) -> Writer:
    """Return a step's writer. With no folder, that is the one whose parts become the result's pairs."""
    if config.output_folder is None:
        return Frames()
    return cast(Writer, config.writer or Text()).for_folder(os.fspath(config.output_folder), client)


def is_like_input(config: MapReduce) -> bool:
    """Return whether the step writes a part for each input file."""
    return isinstance(config.writer, Writer) and config.writer.like_input


def is_cut(writer: object) -> bool:
    """Return whether a writer's parts end at a size or a number of records."""
    return isinstance(writer, Writer) and bool(writer.part_bytes or writer.part_records)


def partition_columns(writer: object) -> tuple[str, ...]:
    """Return the columns that a writer makes folders of."""
    return writer.partition_by if isinstance(writer, TableWriter) else ()


def check_writer(step: Step) -> None:
    """Raise JobFailed if a step's writer does not fit its other options."""
    config = step.checked()
    if config.output_folder is None and config.writer:
        raise JobFailed("writer= needs an output folder. Without one, iterate over the result for the pairs.")
    if config.overwrite == "partitions" and not partition_columns(config.writer):
        raise JobFailed('overwrite="partitions" needs a writer with partition_by=, such as Parquet or Csv.')
    if is_cut(config.writer) and callable(config.partitioner):
        raise JobFailed("A partitioner names the parts, so the writer can have no part_size or part_records.")
    if not is_like_input(config) or not step.has_keys:  # A dataset has checked its own steps.
        return
    if not isinstance(step, MapReduce):
        raise JobFailed("like_input=True is for a MapReduce with no reducer, not for a graph job.")
    refusal = "like_input=True writes one output for each input file, so"
    for option in ("reducer", "partitioner", "partitions", "sort_key", "sort_values"):
        if getattr(config, option) not in (None, False):
            raise JobFailed(f"{refusal} its step can have no {option}.")
    if any(isinstance(source, Step | Items | Finished) for source in config.mappers()):
        raise JobFailed(f"{refusal} its step must read files. Take an earlier step's pairs with side=.")
