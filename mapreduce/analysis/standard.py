"""Tells the standard library's modules from others of their names, such as the user's own statistics.py."""

import os
import sys

_FOLDER = os.path.join(os.path.dirname(os.__file__), "")


def is_standard(module: str) -> bool:
    """Return whether a module has a standard name, and has not been imported from any other place."""
    package = module.partition(".")[0]
    path: str | None = getattr(sys.modules.get(package), "__file__", None)
    return package in sys.stdlib_module_names and (path is None or path.startswith(_FOLDER))
