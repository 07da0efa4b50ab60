"""Names an operation after its function or fields, and notes the user's line that has asked for it."""

import os
import sys
from functools import partial
from types import FrameType

from mapreduce.core.primitives import Getter
from mapreduce.tasks.wrappers.base import Label

MAX_ARGUMENT_CHARS = 60


def label_of(operation: str, *arguments: object) -> Label:
    """Return the label of an operation, given those of its arguments that tell it from others."""
    names, shown = [", ".join(map(name, arguments))[:MAX_ARGUMENT_CHARS] for name in (_name, _shown)]
    if not arguments:
        return Label(operation, operation, _caller())
    return Label(f"{operation}({names})", f"{operation}({shown})", _caller())


def _name(argument: object) -> str:
    if isinstance(argument, Getter):
        return ", ".join(map(str, argument.names))
    if isinstance(argument, partial):
        return _name(argument.func)
    if callable(argument):
        return str(getattr(argument, "__name__", type(argument).__name__)).strip("<>")
    return str(argument)


def _shown(argument: object) -> str:
    if isinstance(argument, partial):
        return _shown(argument.func)
    code = getattr(argument, "__code__", None)
    if code and code.co_name == "<lambda>":
        return f"{_file_name(code.co_filename)}:{code.co_firstlineno}"
    return _name(argument)


def _file_name(path: str) -> str:
    """Return a source file's name. A notebook's cell has a temporary file, whose name tells nothing."""
    is_cell = os.path.basename(os.path.dirname(path)).startswith("ipykernel_")
    return "cell" if is_cell else os.path.basename(path).strip("<>")


def _caller() -> str:
    """Return the innermost frame that is not ours, as a traceback would show it."""
    frame: FrameType = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("mapreduce."):
        frame = frame.f_back
    path, number = frame.f_code.co_filename, frame.f_lineno
    shortened = path.removeprefix(os.path.join(os.getcwd(), ""))
    return f'  File "{shortened}", line {number}, in {frame.f_code.co_name}'
