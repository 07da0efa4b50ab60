"""Saves and restores the plain values (numbers, strings, containers) of a script's modules and classes.

Each task runs the job's constructor, so whatever that has changed on the client is put back while the job
is sent. Otherwise a task would make the change a second time.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy

from mapreduce.analysis.pure import is_data

Values = dict[str, object]  # of one module or class, by name
Snapshot = dict[object, Values]  # by module or class


def plain_values(owner: object) -> Values:
    """Return the plain values that a module or class holds."""
    return {
        name: value for name, value in vars(owner).items() if not name.startswith("__") and is_data(value)
    }


def differing(values: Values, owner: object) -> Values:
    """Return those of the values that a module or class lacks, or has something else in place of."""
    own = vars(owner)
    return {
        name: value
        for name, value in values.items()
        if name not in own or type(own[name]) is not type(value) or own[name] != value
    }


def snapshot(job_class: type) -> Snapshot:
    """Return copies of the plain values of a job's classes and of its module."""
    owners = [owner for owner in (sys.modules.get(job_class.__module__), *job_class.__mro__) if owner]
    # They are copied in one call, so that two names for one list still share it.
    copies = deepcopy([plain_values(owner) for owner in owners])
    return dict(zip(owners, copies, strict=True))


def changed_since(before: Snapshot) -> Snapshot:
    """Return those of the earlier values that have since been changed or deleted."""
    return {owner: differing(values, owner) for owner, values in before.items()}


@contextmanager
def put_back(earlier: Snapshot) -> Iterator[None]:
    """Give names their earlier values, for as long as the block lasts."""
    with ExitStack() as undo:
        for owner, values in earlier.items():
            for name, value in values.items():
                if name in vars(owner):
                    undo.callback(setattr, owner, name, vars(owner)[name])
                else:
                    undo.callback(delattr, owner, name)
                setattr(owner, name, value)
        yield
