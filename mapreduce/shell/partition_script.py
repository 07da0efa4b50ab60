"""`fm partition` as tasks run it, once for each input. It skips the package's slow imports."""

import os
import sys
from importlib.util import LazyLoader, find_spec, module_from_spec
from types import ModuleType

# The core needs these only for Python objects.
_UNUSED = ("mapreduce.core.forms", "mapreduce.core.layouts", "mapreduce.core.pickling")


def _import_lazily(name: str) -> None:
    """Make a module importable at no cost. It is loaded when something in it is first used."""
    spec = find_spec(name)
    assert spec and spec.loader
    spec.loader = LazyLoader(spec.loader)
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    parent, _, child = name.rpartition(".")
    setattr(sys.modules[parent], child, module)


if __name__ == "__main__":
    # An empty package stands in for ours, whose `__init__` imports the whole API.
    package = sys.modules["mapreduce"] = ModuleType("mapreduce")
    package.__path__ = [os.path.dirname(os.path.dirname(__file__))]
    for unused in _UNUSED:
        _import_lazily(unused)

    from mapreduce.shell.partition import main

    main(sys.argv[1:])
