"""Makes `import mrjob` find our modules, whether or not mrjob is installed."""

import sys
from types import ModuleType

from mapreduce.compat.mrjob import api, job
from mapreduce.compat.mrjob.api import compat, parse, protocol, py2, step, util
from mapreduce.shipping.ownership import STAND_INS

MODULES = {
    "compat": compat,
    "job": job,
    "parse": parse,
    "protocol": protocol,
    "py2": py2,
    "step": step,
    "util": util,
}


def install() -> None:
    """Stand in for the package `mrjob`, for the rest of this process and in the tasks of its jobs."""
    package = ModuleType("mrjob", api.__doc__)
    vars(package).update(MODULES, __path__=[], __version__=api.__version__)
    sys.modules["mrjob"] = package
    for name, module in MODULES.items():
        sys.modules[f"mrjob.{name}"] = module
    STAND_INS["mrjob"] = f"from {__name__} import install; install()"
