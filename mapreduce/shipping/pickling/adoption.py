"""In a task: gives a library's attributes the values that they have in the program.

`settings/libraries` notes those values. The three classes here stand in for values that cannot be sent.
"""

from collections.abc import MutableMapping
from types import ModuleType
from typing import Any, NamedTuple

from framework.errors import TaskError
from mapreduce.analysis.pure import is_data
from mapreduce.shipping.credentials.withheld import StandIn, is_stand_in_for

Path = tuple[str, ...]  # the attributes that lead from a module to a value
FILLABLE = (list, set, dict)  # `fill` can change these in place.
_MISSING = object()


class Entries(dict[Any, Any]):
    """Stands for a library's mapping, with those of its entries that are plain data."""


class Absent:
    """Stands for an attribute that the program has deleted."""


class Unsent(NamedTuple):
    """Stands for a value that does not pickle, such as a logger. A task's import must make its own."""

    place: str  # its dotted name, beginning with its module
    kind: str  # the name of its type


def adopt(path: Path, value: Any, module: ModuleType) -> None:
    """Give the attribute at `path` in a module the program's value, unless it has that already."""
    owner: Any = module
    for name in path[:-1]:
        owner = getattr(owner, name, _MISSING)
    own = getattr(owner, path[-1], _MISSING)
    # There is nothing to do if this import lacks the owner, or has the very credential that was withheld.
    if owner is _MISSING or is_stand_in_for(value, own):
        return
    if type(value) is Absent:
        vars(owner).pop(path[-1], None)
    elif type(value) is Unsent:
        if type(own).__qualname__ != value.kind:
            raise TaskError(
                f"Job failed: the program has put a {value.kind} in {value.place}, which cannot be sent to "
                "tasks. Do that in setup_process() instead."
            )
    elif type(value) is Entries:
        if isinstance(own, MutableMapping):
            present = dict.copy(own) if isinstance(own, dict) else {}
            changed = {
                key: held for key, held in value.items() if not _are_equal(present.get(key, _MISSING), held)
            }
            own.update(changed)
    elif StandIn in (type(value), type(own)) or not _are_equal(own, value):
        # An inherited container is not filled in place, since that would change the base class too.
        is_inherited = isinstance(owner, type) and path[-1] not in vars(owner)
        if type(own) is type(value) and issubclass(type(own), FILLABLE) and not is_inherited:
            fill(own, value)
        else:
            setattr(owner, path[-1], value)


def adopted(package: ModuleType, name: str, settings: dict[str, object]) -> object:
    """Return a library's own object, once it has the program's settings."""
    for attribute, value in settings.items():
        adopt((name, attribute), value, package)
    return getattr(package, name)


def _are_equal(own: object, value: object) -> bool:
    """Return whether two values are certainly the same. Only plain data is compared with `==`."""
    return own is value or (type(own) is type(value) and is_data([own, value]) and own == value)


def fill(container: Any, content: Any) -> None:
    """Give a list, set or dict other content in place, since it may be held under other names too."""
    container.clear()
    if isinstance(container, list):
        container.extend(content)
    else:
        container.update(content)
