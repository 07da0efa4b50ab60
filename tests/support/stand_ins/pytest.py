"""Takes pytest's place in the processes that tests start.

A task imports the module of its mapper, which is often a test's. Importing pytest for that module's
decorators would cost more than all the rest of a small job. Nothing is collected in such a process, so here
they do nothing. A function that runs in a task cannot use `pytest.raises` or the like.
"""

from importlib import import_module


def _unchanged(*arguments, **options):
    """Stand for a decorator, whether it is given a function or first some arguments."""
    if len(arguments) == 1 and callable(arguments[0]) and not options:
        return arguments[0]
    return _unchanged


class _Marks:
    def __getattr__(self, name):
        return _unchanged


mark = _Marks()
fixture = _unchanged


def param(*values, **options):
    return values


def importorskip(name, **options):
    return import_module(name)
