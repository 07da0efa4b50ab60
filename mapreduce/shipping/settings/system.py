"""Sends what the program has from the system: its arguments, the time zone and the encoding.

Each is a `Setting`: the name of a module, and a function that a task calls with that module to restore the
value. The vault withholds from the plan those arguments that look like credentials.
"""

import codecs
import locale
import os
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from framework.errors import TaskError
from mapreduce.shipping.credentials.withheld import Vault
from mapreduce.shipping.settings.setting import Setting

# Code that has one of these names may read the program's arguments.
READS_ARGUMENTS = frozenset({"argv", "parse_args", "parse_known_args"})
_ZONE_FILE = Path("/etc/localtime")


def system_settings(names: Collection[str], vault: Vault) -> Iterator[Setting]:
    """Yield the settings for the arguments, the time zone and the encoding.

    A plan that a cluster stores has the arguments only if the code's `names` show that it may read them.
    """
    if not vault.withholds or not READS_ARGUMENTS.isdisjoint(names):
        yield Setting("sys", partial(_write_arguments, _arguments(vault)), "arguments")
    yield Setting("time", partial(_write_zone, _zone_names(), _offsets()), "time zone")
    encoding = locale.getpreferredencoding(False)
    locale_name = locale.setlocale(locale.LC_CTYPE)
    yield Setting("locale", partial(_write_encoding, encoding, locale_name), "encoding")


def _arguments(vault: Vault) -> list[object]:
    """Return `sys.argv` with its credentials withheld. Each is judged with the option that it follows."""
    arguments = []
    for number, (before, argument) in enumerate(zip(["", *sys.argv], sys.argv, strict=False)):
        option, is_set, _ = argument.partition("=")
        if not is_set:
            is_its_value = before.startswith("-") and "=" not in before and not argument.startswith("-")
            option = before if is_its_value else ""
        arguments.append(vault.guard(f"sys.argv[{number}]", argument, name=option))
    return arguments


def _write_arguments(arguments: list[object], sys: Any) -> None:
    sys.argv[:] = arguments


def _zone_names() -> list[str]:
    """Return the values of TZ that may give the program's zone on another machine, the best first."""
    names = [os.environ["TZ"]] if "TZ" in os.environ else []
    with suppress(OSError):
        names.append(str(_ZONE_FILE.resolve()).rpartition("zoneinfo/")[2])
        # The file's last line has its present rule, which serves on a machine with no database of zones.
        names += [line.decode(errors="replace") for line in _ZONE_FILE.read_bytes().splitlines()[-1:]]
    return [*names, "UTC"]


def _offsets() -> list[tuple[str, int]]:
    """Return the zone's name and offset in this year's winter and summer."""
    year = time.gmtime().tm_year
    # These parts of a year are the middle of January and of July.
    moments = (time.localtime((year - 1970 + part) * 365.2425 * 86400) for part in (0.04, 0.54))
    return [(moment.tm_zone, moment.tm_gmtoff) for moment in moments]


def reread_zone() -> None:
    """Have the C library take up a change of `TZ`."""
    if hasattr(time, "tzset"):
        time.tzset()
    else:  # A Python that was cross-compiled, as conda-forge's for ARM is, lacks it. `mktime` calls it too.
        time.mktime(time.gmtime())


def _write_zone(names: list[str], offsets: list[tuple[str, int]], _: object) -> None:
    """In a task: take the first of the zones that has the program's offsets, or fail the job."""
    reread_zone()
    if _zone_names()[0] == names[0] and _offsets() == offsets:
        return
    for name in names:
        os.environ["TZ"] = name
        reread_zone()
        if _offsets() == offsets:
            return
    raise TaskError(
        f"Job failed: {os.uname().nodename} lacks the program's time zone, {names[0]}. Install tzdata there."
    )


def _write_encoding(encoding: str, name: str, locale: Any) -> None:
    """In a task: make `open()` use the program's encoding by default, or fail the job.

    `name` is that of the program's locale.
    """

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
