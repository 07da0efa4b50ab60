"""Where a job's pairs go, and in what format."""

from typing import cast

from mapreduce.config import MapReduce
from mapreduce.errors import JobFailed
from mapreduce.formats.pickles import Frames
from mapreduce.formats.text import Text
from mapreduce.formats.writer import Writer


def writer_of(config: MapReduce) -> Writer:
    if config.output_folder is None and config.writer:
        raise JobFailed("writer= needs an output folder. Without one, iterate over the result for the pairs.")
    return Frames() if config.output_folder is None else cast(Writer, config.writer or Text())
