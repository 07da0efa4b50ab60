"""Readers and writers, given to a job as `reader=` and `writer=`."""

from mapreduce.formats.lines import Lines
from mapreduce.formats.pickles import Pickle
from mapreduce.formats.reader import Reader
from mapreduce.formats.text import Text
from mapreduce.formats.writer import Writer

__all__ = ["Lines", "Pickle", "Reader", "Text", "Writer"]
