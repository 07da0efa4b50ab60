"""Runs an mrjob script as the main program, with our modules in place of mrjob's."""

import os
import runpy
import sys
from collections.abc import Callable, Sequence
from typing import Any

from mapreduce.compat.mrjob import imports, isolation
from mapreduce.compat.mrjob.options import cmdenv_in
from mapreduce.compat.mrjob.runner import SCRIPT_ENVIRONMENT, Runner
from mapreduce.compat.mrjob.top_level import TOP_LEVEL


def run_script(path: str, args: Sequence[str], launch: Callable[..., Any]) -> None:
    """Run a script as `python path args` would, with `launch` to run its jobs.

    This changes the process for good: its arguments, its search path and what `import mrjob` gives.
    """
    imports.install()
    Runner.launch = launch
    sys.argv = [path, *args]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    with SCRIPT_ENVIRONMENT, TOP_LEVEL:
        # In mrjob each task runs the top level again, and so the top level sees --cmdenv's variables.
        SCRIPT_ENVIRONMENT.enter_context(isolation.environment(cmdenv_in(args)))
        TOP_LEVEL.begin()
        runpy.run_path(os.path.abspath(path), run_name="__main__")
