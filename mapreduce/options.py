"""How a job is run, as opposed to what it computes."""

import os
from dataclasses import dataclass, fields
from typing import Any, TypedDict

from mapreduce.errors import JobFailed

_SWITCH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


class RunKeywords(TypedDict, total=False):
    """The keywords of `mapreduce` and `submit`."""

    scratch: str | os.PathLike[str] | None
    resume: bool | None
    limit: int | None
    pdb: bool | None
    profile: bool | None
    quiet: bool | None
    fuse: bool | None
    compile: bool | None
    slots: int | None


@dataclass(frozen=True)
class RunOptions:
    """The keywords of `mapreduce` and `submit` but for `scratch`, checked and with their defaults."""

    resume: bool = False
    limit: int | None = None
    pdb: bool = False
    profile: bool = False
    quiet: bool = False
    fuse: bool = True
    compile: bool = True
    slots: int | None = None

    @property
    def may_compile(self) -> bool:
        """Whether the user's functions may be replaced. A debugger or a profiler must see them run."""
        return self.compile and not (self.pdb or self.profile)

    @staticmethod
    def of(**keywords: Any) -> "RunOptions":
        """Check the keywords. One that is left out comes from its variable, such as MAPREDUCE_RESUME."""
        chosen: dict[str, Any] = {}
        for field in fields(RunOptions):
            given, is_switch = keywords.pop(field.name, None), field.type is bool
            if given is None:
                given = _from_variable(f"MAPREDUCE_{field.name.upper()}", is_switch)
            elif is_switch and given not in (True, False):
                raise ValueError(f"{field.name} must be True or False, not {given!r}")
            elif not is_switch and (type(given) is not int or given < 1):
                raise ValueError(f"{field.name} must be a whole number from 1, not {given!r}")
            chosen[field.name] = field.default if given is None else given
        if keywords:
            raise TypeError(f"{min(keywords)}= is no keyword of mapreduce() or submit()")
        chosen["resume"] &= not chosen["limit"]  # A trial shares no work with any other run.
        return RunOptions(**chosen)


def _from_variable(name: str, is_switch: bool) -> bool | int | None:
    """Return the value of an environment variable, or None if it is empty. Raise JobFailed if it is bad."""
    if not (text := os.environ.get(name, "").strip().lower()):
        return None
    if is_switch and text in _SWITCH:
        return _SWITCH[text]
    if not is_switch and text.isdecimal() and int(text):
        return int(text)
    raise JobFailed(f"{name} must be {'1 or 0' if is_switch else 'a whole number from 1'}, not {text!r}.")
