"""Readers and writers, given to a job as `reader=` and `writer=`. Each is imported when it is first named."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mapreduce.formats.bad_records import BadRecords
    from mapreduce.formats.base.reader import Reader
    from mapreduce.formats.base.writer import Writer
    from mapreduce.formats.csv import Csv
    from mapreduce.formats.delta import Delta
    from mapreduce.formats.documents import Html, WholeFile
    from mapreduce.formats.files import Files
    from mapreduce.formats.html import html_text
    from mapreduce.formats.ipc import ArrowIpc
    from mapreduce.formats.jsonlines import JsonLines
    from mapreduce.formats.lines import Lines
    from mapreduce.formats.pairs import Pairs
    from mapreduce.formats.parquet import Parquet
    from mapreduce.formats.pickles import Pickle
    from mapreduce.formats.sql import Sql
    from mapreduce.formats.text import Text
    from mapreduce.formats.warc import Warc
    from mapreduce.formats.webdataset import WebDataset
    from mapreduce.formats.xml import Xml

__all__ = ["Csv", "Html", "JsonLines", "Lines", "Pairs", "Parquet", "Pickle", "Text", "WholeFile", "Xml"]
__all__ += ["ArrowIpc", "BadRecords", "Delta", "Files", "Sql", "Warc", "WebDataset", "html_text"]
__all__ += ["Reader", "Writer"]  # to subclass
# Every other class is in the module that has its name in lower case.
_MODULES = {
    "ArrowIpc": "ipc",
    "BadRecords": "bad_records",
    "Html": "documents",
    "Pickle": "pickles",
    "Reader": "base.reader",
    "WholeFile": "documents",
    "Writer": "base.writer",
    "html_text": "html",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULES.get(name, name.lower())
    return getattr(import_module(f"{__name__}.{module}"), name)
