"""Makes a job's class fit to be sent to tasks.

The class is pickled by value, unless it uses a global that cannot be pickled, such as a database's
connection. Tasks then import the script instead.
"""

import sys
from collections.abc import Mapping
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from types import ModuleType
from typing import TypeVar, cast

from mapreduce.errors import JobFailed
from mapreduce.shipping.pickling.pickler import can_be_sent

MODULE = "_mrjob_script"
_T = TypeVar("_T", bound=type)


def sendable(job_class: _T) -> _T:
    """Return the job's class if it can be sent by value, or else the same class from a module.

    That module is the script imported under another name, so each task runs its top level for itself.
    """
    if job_class.__module__ == MODULE:
        raise JobFailed('Tasks import this script, so put its run() under `if __name__ == "__main__":`.')
    if job_class.__module__ != "__main__" or can_be_sent(job_class):
        return job_class
    main = vars(sys.modules["__main__"])
    loader = SourceFileLoader(MODULE, main["__file__"])
    spec = spec_from_loader(MODULE, loader)
    assert spec
    module = module_from_spec(spec)
    sys.modules[MODULE] = module
    exec(loader.source_to_code(loader.get_data(loader.path), loader.path), vars(module))
    # The script may have set these under its `if __name__ == "__main__":`.
    vars(module).update(_sendable_values(main))
    twin = getattr(module, job_class.__qualname__, job_class)
    for name, value in _sendable_values(vars(job_class)).items():
        setattr(twin, name, value)
    return cast(_T, twin)


def _sendable_values(variables: Mapping[str, object]) -> dict[str, object]:
    """Return the variables that can be sent and hold no code.

    These are not only numbers, strings and containers, since the imported class needs such things as the
    script's parsed options.
    """
    return {
        name: value
        for name, value in variables.items()
        if not (name.startswith("__") or callable(value) or hasattr(value, "__get__"))
        and not isinstance(value, ModuleType)
        and can_be_sent(value)
    }
