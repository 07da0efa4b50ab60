"""Makes `import mrjob` find our `api`, whether or not mrjob is installed."""

import sys
from importlib import import_module
from types import ModuleType

from mapreduce.compat.mrjob import api
from mapreduce.shipping.modules.importer import STAND_INS, Module

MODULES = ("compat", "job", "parse", "protocol", "py2", "step", "util")


def install() -> None:
    """For the rest of this process, and in the tasks of its jobs."""
    package = ModuleType("mrjob", api.__doc__)
    vars(package).update(__path__=[], __version__=api.__version__)
    sys.modules["mrjob"] = package
    for name in MODULES:
        vars(package)[name] = sys.modules[f"mrjob.{name}"] = import_module(f"{api.__name__}.{name}")
    source = f"from {__name__} import install; install()"
    STAND_INS["mrjob"] = Module("<mrjob>", source, is_package=True, imported=False)
