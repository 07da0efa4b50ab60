"""A job's class travels by value, unless it uses a global that cannot, such as a database's connection."""

import io
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from typing import TypeVar, cast

from mapreduce.errors import JobFailed
from mapreduce.shipping.pickler import Pickler

MODULE = "_mrjob_script"
_PLAIN = (str, bytes, int, float, list, tuple, dict, set, frozenset)
_T = TypeVar("_T", bound=type)


def sendable(job_class: _T) -> _T:
    """The class, or its twin in the script imported as a module, whose top level tasks run for themselves."""
    if job_class.__module__ == MODULE:
        raise JobFailed('Tasks import this script, so put its run() under `if __name__ == "__main__":`.')
    if job_class.__module__ != "__main__" or _can_be_pickled(job_class):
        return job_class
    main = vars(sys.modules["__main__"])
    loader = SourceFileLoader(MODULE, main["__file__"])
    spec = spec_from_loader(MODULE, loader)
    assert spec
    sys.modules[MODULE] = module = module_from_spec(spec)
    exec(loader.source_to_code(loader.get_data(loader.path), loader.path), vars(module))
    # The script may have set these under its `if __name__ == "__main__":`.
    vars(module).update({k: v for k, v in main.items() if isinstance(v, _PLAIN) and not k.startswith("__")})
    return cast(_T, getattr(module, job_class.__qualname__, job_class))


def _can_be_pickled(job_class: type) -> bool:
    try:
        Pickler(io.BytesIO()).dump(job_class)
    except Exception:
        return False
    return True
