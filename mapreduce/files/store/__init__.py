"""store:// paths. Stored plans name Derived, Stamp and StoreFolder by this module, so it must keep them."""

from mapreduce.files.store.access import SCHEME
from mapreduce.files.store.derived import Derived
from mapreduce.files.store.inputs import Stamp, list_files, open_file
from mapreduce.files.store.output import StoreFolder, open_output

__all__ = ["SCHEME", "Derived", "Stamp", "StoreFolder", "list_files", "open_file", "open_output"]
