"""What the program has from the system: environment variables, arguments, the time zone and the encoding.

A plan is stored in the journal. So only what the program has changed, or the job's code names, is sent, and
never what looks like a credential.
"""

import codecs
import locale
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from framework.errors import TaskError
from mapreduce.shipping.credentials import is_secret
from mapreduce.shipping.hooks import Setting
from mapreduce.shipping.importer import IMPORTING

READS_ARGUMENTS = ("argv", "parse_args", "parse_known_args")
_ZONE_FILE = Path("/etc/localtime")


def environment(mentions: Callable[[str], bool]) -> Iterator[Setting]:
    """`mentions` says whether the job's code has a name or a string."""
    reads = any(map(mentions, ("environ", "environb", "getenv")))
    named = {name: value for name, value in os.environ.items() if reads and mentions(name)}
    if any(variables := _variables(named)):
        yield Setting("os", partial(_write_variables, variables), "environment", shapes_result=False)
    if any(map(mentions, READS_ARGUMENTS)):
        yield Setting("sys", partial(_write_arguments, _arguments()), "arguments")
    yield Setting("time", partial(_write_zone, _zone_names(), _offsets()), "time zone")
    encoding = locale.getpreferredencoding(False), locale.setlocale(locale.LC_CTYPE)
    yield Setting("locale", partial(_write_encoding, *encoding), "encoding", shapes_result=False)


class _Variables(NamedTuple):
    changed: dict[str, str | None]  # by the program. None for one that it removed.
    prefixes: dict[str, list[str]]  # what it added to a search path, whose other entries are this machine's
    defaults: dict[str, str]  # those that it inherited, for a worker that has none of its own
    withheld: frozenset[str]


def _inherited() -> dict[str, str]:
    """The variables that the program started with. If that is not known, none counts as changed."""
    import psutil

    with suppress(psutil.AccessDenied):  # as after a change of user
        if (first := psutil.Process().environ()).keys() & os.environ.keys():  # setproctitle erases them
            return first
    return dict(os.environ)


def _variables(named: dict[str, str]) -> _Variables:
    inherited, now = _inherited(), dict(os.environ)
    changed = {
        name: now.get(name) for name in sorted({*inherited, *now}) if inherited.get(name) != now.get(name)
    }
    ours = {name for name in named | changed if name.startswith("MAPREDUCE_")}
    withheld = {name for name in named | changed if name in now and is_secret(name, now[name])} - ours
    prefixes = {
        name: [entry for entry in value.split(os.pathsep) if entry not in inherited[name].split(os.pathsep)]
        for name, value in changed.items()
        if value and name.endswith("PATH") and inherited.get(name, "\0") in value and name not in withheld
    }
    apart = {*ours, *withheld, *prefixes}
    changed = {name: value for name, value in changed.items() if name not in apart}
    defaults = {name: value for name, value in named.items() if name not in apart}
    return _Variables(changed, prefixes, defaults, frozenset(withheld))


def _write_variables(variables: _Variables, os: Any) -> None:
    for name, value in variables.changed.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    for name, added in variables.prefixes.items():
        entries = os.environ[name].split(os.pathsep) if name in os.environ else []
        os.environ[name] = os.pathsep.join([*(entry for entry in added if entry not in entries), *entries])
    for name, value in variables.defaults.items():
        os.environ.setdefault(name, value)
    if gpus := os.environ.get("MAPREDUCE_GPUS"):  # The program's own choice is of another machine's GPUs.
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus
    if lacking := variables.withheld - set(os.environ):
        os.environ.__class__ = type("_Environ", (_Guarded,), {"lacking": lacking})


class _Guarded(os._Environ):  # type: ignore[type-arg]
    """The user's code would take a withheld variable for unset. A library has other places to look."""

    lacking: frozenset[str]

    def __getitem__(self, name: str) -> Any:
        try:
            return super().__getitem__(name)
        except KeyError:
            # An import may miss it, since the module's variables then get the program's values.
            if name not in self.lacking or IMPORTING or not _called_by_user():
                raise
        raise TaskError(
            f"Job failed: its code reads the variable {name}, which looks like a credential and so was not "
            f"sent. Set it for the worker on {os.uname().nodename}."
        )


def _called_by_user() -> bool:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
        frame = frame.f_back
    loader = type(frame.f_globals.get("__loader__"))
    # Code that came by value has no loader.
    return loader is type(None) or loader.__module__.startswith("mapreduce.")


def _arguments() -> list[str]:
    def secret(before: str, argument: str) -> bool:
        name, is_set, _ = argument.partition("=")
        follows = before.startswith("-") and "=" not in before and not argument.startswith("-")
        return is_secret(name if is_set else before if follows else "", argument)

    pairs = zip(["", *sys.argv], sys.argv, strict=False)
    return [
        re.sub(r"^(-[\w-]+=)?.*", r"\1<withheld>", arg, count=1, flags=re.S) if secret(before, arg) else arg
        for before, arg in pairs
    ]


def _write_arguments(arguments: list[str], sys: Any) -> None:
    sys.argv[:] = arguments


def _zone_names() -> list[str]:
    """Values of TZ that may give the program's zone on another machine, the best first."""
    names = [os.environ["TZ"]] if "TZ" in os.environ else []
    with suppress(OSError):
        names.append(str(_ZONE_FILE.resolve()).rpartition("zoneinfo/")[2])
        # The file's last line has its present rule, which serves on a machine with no database of zones.
        names += [line.decode(errors="replace") for line in _ZONE_FILE.read_bytes().splitlines()[-1:]]
    return [*names, "UTC"]


def _offsets() -> list[tuple[str, int]]:
    """The zone's name and offset in this year's winter and summer."""
    year = time.gmtime().tm_year
    moments = (time.localtime((year - 1970 + part) * 365.2425 * 86400) for part in (0.04, 0.54))
    return [(moment.tm_zone, moment.tm_gmtoff) for moment in moments]


def _write_zone(names: list[str], offsets: list[tuple[str, int]], time: Any) -> None:
    time.tzset()
    if _zone_names()[0] == names[0] and _offsets() == offsets:
        return
    for os.environ["TZ"] in names:
        time.tzset()
        if _offsets() == offsets:
            return
    raise TaskError(
        f"Job failed: {os.uname().nodename} lacks the program's time zone, {names[0]}. Install tzdata there."
    )


def _write_encoding(encoding: str, name: str, locale: Any) -> None:
    """The one that `open()` uses unless it is given another."""

    def differs() -> bool:
        return bool(codecs.lookup(locale.getpreferredencoding(False)).name != codecs.lookup(encoding).name)

    for candidate in (name, f"C.{encoding}"):
        with suppress(locale.Error):
            if differs():
                locale.setlocale(locale.LC_CTYPE, candidate)
    if differs():
        raise TaskError(
            f"Job failed: the program's default encoding is {encoding}, and {os.uname().nodename} has "
            f"another. Install the locale {name} there, or set PYTHONUTF8=1 for the program and the worker."
        )
