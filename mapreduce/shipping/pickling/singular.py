"""Pickles the objects that must stay one object in a task, however many pickles hold them.

Those are random generators, and sentinels such as `MISSING = object()`, which code compares with `is`.
"""

from typing import Any

from mapreduce.core import sentinels
from mapreduce.shipping import generators


def reduce_singular(obj: object, met: list[object], modules: set[str]) -> Any:
    """Return how to pickle a random generator or a sentinel, or NotImplemented for any other object.

    Either kind is added to `met`, and the module that holds a sentinel is added to `modules`.
    """
    if name := sentinels.name_of(obj):
        modules.add(name.module)
        reduced = sentinels.sentinel, (name, type(obj))
    else:
        reduced = generators.reduce(obj)
    if reduced is not NotImplemented:
        met.append(obj)
    return reduced
