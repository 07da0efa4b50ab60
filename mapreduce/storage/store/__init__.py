"""The place of store:// paths."""

from mapreduce.storage.store.inputs import list_files, open_file
from mapreduce.storage.store.output import open_output, table_at

__all__ = ["list_files", "open_file", "open_output", "table_at"]
