"""Names a job's input, code and program, by which a rerun recognises an existing output as its own."""

import marshal
import os
import sys
from collections.abc import Iterator
from functools import partial
from itertools import count
from types import CodeType, FunctionType
from typing import Any

from xxhash import xxh3_64_hexdigest

from mapreduce.config import Finished, Items, Step
from mapreduce.shipping.ownership import is_ours
from mapreduce.storage.manifest import Origin
from mapreduce.storage.partitions import tables_above
from mapreduce.tasks.wrappers.base import Wrapper

# A step is named once for each path that leads to it, up to this many repeats in all. The number of paths
# can double with every step.
MAX_REPEATS = 1000


def origin_of(last: Step) -> Origin:
    """Name the inputs and the code of a step, and of all that lead to it."""
    parts: list[Origin] = []
    seen, repeats = set[Step](), count()
    stack: list[Step | Origin] = [last]  # A chain may be longer than Python's own stack.
    while stack:
        if isinstance(top := stack.pop(), Origin):
            parts.append(top)
        elif top not in seen or next(repeats) < MAX_REPEATS:
            seen.add(top)
            stack += reversed(list(_parts(top)))
    return Origin(", ".join(part.input for part in parts if part.input), ", ".join(p.code for p in parts))


def program_of(last: Step, folder: str) -> str:
    """Name the program that writes this folder, since the names of its code may all be `<lambda>`.

    That is its script or notebook, and wherever else its mappers and reducers are defined. The main program
    may be only a launcher, which runs many jobs.
    """
    main = sys.modules["__main__"]
    # Jupyter tells a kernel the path of its notebook.
    script = getattr(main, "__file__", None) or getattr(main, "__session__", None) or ""
    names = [_path_from(folder, script)] if os.path.isfile(script) else []
    for definition in _definitions(last):
        code = getattr(definition, "__code__", None)
        if definition.__module__ not in ("__main__", None):
            names += [] if is_ours(definition.__module__) else [definition.__module__]
        elif code and os.path.isfile(code.co_filename):
            names.append(_path_from(folder, code.co_filename))
        elif code and code.co_name == "<lambda>" and not hasattr(main, "__session__"):
            # A lambda that was typed at a prompt or given to `python -c` has no file to be known by.
            names.append(f"typed code {_digest_of(definition)}")
    return ", ".join(dict.fromkeys(names))


def _definitions(last: Step) -> Iterator[Any]:
    """Yield the function or class of each mapper and reducer that leads to a step."""
    steps, seen = [last], {last}
    for step in steps:  # It grows as earlier ones are found.
        mappers = (vars(code).get("map", code) for code in step.sources().values())
        for given in filter(None, (*mappers, getattr(step, "reducer", None))):
            code = given.function if isinstance(given, Wrapper) else given
            callee = code.func if isinstance(code, partial) else getattr(code, "__func__", code)
            yield callee if isinstance(callee, FunctionType) else type(callee)
        steps += (earlier for earlier in step.earlier() if earlier not in seen)
        seen.update(step.earlier())


def _digest_of(function: FunctionType) -> str:
    """Return a digest of what a function does, for one that has neither a name nor a file."""

    def placeless(code: CodeType) -> tuple[Any, ...]:
        constants = [placeless(each) if isinstance(each, CodeType) else each for each in code.co_consts]
        return code.co_code, code.co_names, constants

    defaults = [value for value in function.__defaults__ or () if isinstance(value, str | int | float)]
    return xxh3_64_hexdigest(marshal.dumps((placeless(function.__code__), repr(defaults)), 2))


def _path_from(folder: str, file: str) -> str:
    """Return a file's path relative to the output folder, so that the two can be moved together.

    If the output is not on a disk, the path is absolute.
    """
    if "://" in folder.removeprefix("file://"):
        return os.path.abspath(file)
    # The path starts above any Hive folders, so that it is the same when a run writes just one of them.
    output = os.path.realpath(os.path.expanduser(folder.removeprefix("file://")))
    tables = [output, *(table for table, _ in tables_above(output))]
    return os.path.relpath(file, tables[-1])


def name_of(step: Step) -> str:
    """Return a step's name as people see it: what `name=` says, or else the step's own classes."""
    if wrapper := next((code for code in step.sources().values() if isinstance(code, Wrapper)), None):
        return step.name or wrapper.label.shown
    codes = (part.code for part in _parts(step) if isinstance(part, Origin))
    own = [code for code in dict.fromkeys(codes) if code != "Mapper"]
    return step.name or ", ".join(own) or "Mapper"


def _parts(step: Step) -> Iterator[Step | Origin]:
    """Yield, in order, the steps that a step reads, and the names of its own inputs and code."""
    for source, code in step.sources().items():
        if isinstance(source, Step):
            yield source
        yield Origin(", ".join(_input_names(source)), _code_name(vars(code).get("map", code)))
    # A dataset's mapper has the name of the whole operation.
    if step.has_keys and (reducer := getattr(step, "reducer", None)) is not None:
        yield Origin("", _code_name(reducer))


def _input_names(source: object) -> list[str]:
    if isinstance(source, Items | Finished):
        return ["Items" if isinstance(source, Items) else "Result"]
    paths = source if isinstance(source, tuple) else [source]
    return [os.fspath(path) for path in paths if isinstance(path, str | os.PathLike)]


def _code_name(code: object) -> str:
    return str(getattr(code, "__name__", type(code).__name__))
