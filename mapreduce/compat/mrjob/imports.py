"""Makes `import mrjob` find our `api`, whether or not mrjob is installed."""

import sys
from importlib import import_module
from types import ModuleType

from mapreduce.compat.mrjob import api
from mapreduce.shipping.ownership import STAND_INS

MODULES = ("compat", "job", "parse", "protocol", "py2", "step", "util")


def install() -> None:
    """For the rest of this process, and in the tasks of its jobs."""
    package = ModuleType("mrjob", api.__doc__)
    vars(package).update(__path__=[], __version__=api.__version__)
    sys.modules["mrjob"] = package
    for name in MODULES:
        vars(package)[name] = sys.modules[f"mrjob.{name}"] = import_module(f"{api.__name__}.{name}")
    STAND_INS["mrjob"] = f"from {__name__} import install; install()"
