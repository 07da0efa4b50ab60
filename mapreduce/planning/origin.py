"""The names by which a job's output is known for its own when it is run again."""

import marshal
import os
import sys
from collections.abc import Iterator
from itertools import count
from types import CodeType, FunctionType

from xxhash import xxh3_64_hexdigest

from mapreduce.config import Items, Step
from mapreduce.storage.manifest import Origin
from mapreduce.storage.partitions import tables_above

MAX_REPEATS = 1000  # a step is named for each way that leads to it, and those can double with every step


def origin_of(last: Step) -> Origin:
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

    On a disk its path is relative to the output, so that the two can be moved together.
    """
    lambdas = list(_lambdas(last))
    main = sys.modules["__main__"]
    # Jupyter tells a kernel the path of its notebook.
    own_file = getattr(main, "__file__", None) or getattr(main, "__session__", None) or ""
    # A launcher, such as a workflow's, is the main program of many jobs, and their lambdas lie elsewhere.
    imported = (function.__code__.co_filename for function in lambdas if function.__module__ != "__main__")
    names = [
        _path_from(folder, file) for file in dict.fromkeys([own_file, *imported]) if os.path.isfile(file)
    ]
    if lambdas and not os.path.isfile(own_file):
        # A program that was typed in has no name, so it is known by what its lambdas do.
        text = marshal.dumps([_placeless(function.__code__) for function in lambdas], 2)
        names.append(f"typed code {xxh3_64_hexdigest(text)}")
    return ", ".join(dict.fromkeys(names))


def _lambdas(last: Step) -> Iterator[FunctionType]:
    steps, seen = [last], {last}
    for step in steps:  # It grows as earlier ones are found.
        mappers = (vars(code).get("map") for code in step.sources().values())
        for code in (*mappers, getattr(step, "reducer", None)):
            if isinstance(code, FunctionType) and code.__name__ == "<lambda>":
                yield code
        steps += (earlier for earlier in step.earlier() if earlier not in seen)
        seen.update(step.earlier())


def _placeless(code: CodeType) -> tuple[object, ...]:
    constants = [_placeless(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    return code.co_code, code.co_names, constants


def _path_from(folder: str, file: str) -> str:
    if "://" in folder.removeprefix("file://"):
        return os.path.realpath(file)
    # From the table's folder, so that it is the same when a run writes just one partition.
    output = os.path.realpath(os.path.expanduser(folder.removeprefix("file://")))
    tables = [output, *(table for table, _ in tables_above(output))]
    return os.path.relpath(os.path.realpath(file), tables[-1])


def name_of(step: Step) -> str:
    """As people see it: what `name=` says, or else the step's own classes."""
    codes = (part.code for part in _parts(step) if isinstance(part, Origin))
    own = [code for code in dict.fromkeys(codes) if code != "Mapper"]
    return step.name or ", ".join(own) or "Mapper"


def _parts(step: Step) -> Iterator[Step | Origin]:
    """In order: the steps that it reads, and the names of its own inputs and code."""
    for source, code in step.sources().items():
        if isinstance(source, Step):
            yield source
        yield Origin(", ".join(_input_names(source)), _code_name(vars(code).get("map", code)))
    if (reducer := getattr(step, "reducer", None)) is not None:
        yield Origin("", _code_name(reducer))


def _input_names(source: object) -> list[str]:
    paths = source if isinstance(source, tuple) else ["Items" if isinstance(source, Items) else source]
    return [os.fspath(path) for path in paths if isinstance(path, str | os.PathLike)]


def _code_name(code: object) -> str:
    return str(getattr(code, "__name__", type(code).__name__))
