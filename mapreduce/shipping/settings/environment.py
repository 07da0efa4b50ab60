"""The program's environment variables, for tasks whose processes did not inherit them.

The journal stores plans. So a plan has only the variables that the program has changed or its code names,
and never one that looks like a credential. Tasks on the program's own machine fetch the others from its
vault, a local socket that hands out what was withheld. Elsewhere, reading one fails the job, since treating
it as unset could change the result.
"""

import os
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from framework.errors import TaskError
from mapreduce.shipping.credentials.detection import is_secret
from mapreduce.shipping.credentials.withheld import Vault, check_of, fetch
from mapreduce.shipping.modules.importer import REPLAYING
from mapreduce.shipping.settings.setting import Setting

_SHELL_VARIABLE = re.compile(r"\$\{?(\w+)")
_IN_THE_VAULT = "os.environ"  # The vault has the unsent variables under this key.


class _Variables(NamedTuple):
    """Holds what a plan has of the program's environment."""

    changed: dict[str, str | None]  # the variables that the program has set, or removed if the value is None
    # The entries that it has added to each search path. The others are not sent, as they suit only this host.
    prefixes: dict[str, list[str]]
    defaults: dict[str, str]  # those that it inherited, for a worker that has none of its own
    unsent: frozenset[str]  # the names of all its other variables
    # The credentials that the program has set itself, for which a worker's own value will do only if it is
    # the same. Each has a digest to compare that with. A digest is slow to make, so one that the code does
    # not name has None instead, and no worker's value counts as the same.
    changed_credentials: dict[str, bytes | None]
    vault: str  # the address at which this machine's tasks get the unsent ones
    # The credentials whose whole name is in the code, which may hand that name to a library to read.
    spelled_out_credentials: frozenset[str]


def environment(names: Collection[str], vault: Vault) -> Setting:
    """Return the setting that gives tasks the program's variables, and offer the rest in the vault.

    `names` are all the names and strings that the job's code and data have.
    """
    inherited, now = _inherited(), dict(os.environ)
    names = {*names, *_of_pydantic_settings()}
    variables = set(filter(_may_travel, {*inherited, *now}))

    # The job wants the variables that the program has changed or its code names. All but the credentials go.
    changed = {name for name in variables if inherited.get(name) != now.get(name)}
    named = named_variables(variables & now.keys(), names)
    wanted = changed | named
    credentials = {name for name in wanted if name in now and is_secret(name, now[name])}
    to_send = wanted - credentials
    unsent = variables - to_send

    # Each goes in one of three ways: as additions to a search path, as a change, or as a default.
    prefixes = _added_to_search_paths(to_send & changed, now, inherited)
    changes = {name: now.get(name) for name in sorted(to_send & changed) if name not in prefixes}
    defaults = {name: now[name] for name in sorted(to_send - changed)}

    digests = {name: check_of(now[name]) if name in named else None for name in credentials & changed}
    # `named` also has the variables of which the code has only a prefix or suffix, and those are left out.
    spelled_out = named & (names | shell_variables(names))
    sent = _Variables(
        changed=changes,
        prefixes=prefixes,
        defaults=defaults,
        unsent=frozenset(unsent),
        changed_credentials=digests,
        vault=vault.offer(_IN_THE_VAULT, {name: now[name] for name in unsent}),
        spelled_out_credentials=frozenset(credentials & spelled_out),
    )
    return Setting("os", partial(_write_variables, sent), "environment", shapes_result=False)


def _may_travel(variable: str) -> bool:
    """Return False for our own settings and the working folder, of which each process has its own."""
    return not variable.startswith("MAPREDUCE_") and variable not in ("PWD", "OLDPWD")


def named_variables(variables: Collection[str], names: Collection[str]) -> set[str]:
    """Return the variables that the code may name, given its names and strings.

    It may have a name whole, as `$NAME`, or only its prefix or suffix at an underscore, as f"APP_{key}" does.
    """
    in_commands = shell_variables(names)

    def is_named(variable: str) -> bool:
        cuts = [place for place, character in enumerate(variable) if character == "_"]
        ends = [end for cut in cuts for end in (variable[: cut + 1], variable[cut:])]
        return variable in in_commands or any(text in names for text in (variable, *ends) if text != "_")

    return set(filter(is_named, variables))


def shell_variables(strings: Collection[str]) -> set[str]:
    """Return the names that these strings have as `$NAME` or `${NAME}`."""
    return {name for text in strings if "$" in text for name in _SHELL_VARIABLE.findall(text)}


def _added_to_search_paths(
    changed: set[str], now: dict[str, str], inherited: dict[str, str]
) -> dict[str, list[str]]:
    """Return the new entries of each changed variable that is a search path which has only been added to."""
    return {
        name: _added_entries(now[name], inherited[name])
        for name in changed & inherited.keys() & now.keys()
        if name.endswith("PATH") and inherited[name] in now[name]
    }


def _added_entries(search_path: str, inherited: str) -> list[str]:
    """Return the entries of a search path that the inherited one lacks."""
    earlier = inherited.split(os.pathsep)
    return [entry for entry in search_path.split(os.pathsep) if entry not in earlier]


def _of_pydantic_settings() -> Iterator[str]:
    """Yield the variables that the program's classes of settings read. No string of the code names those."""
    library = sys.modules.get("pydantic_settings")
    classes = library.BaseSettings.__subclasses__() if library else []
    for kind in classes:  # The loop adds to this list.
        classes += kind.__subclasses__()
        prefix = kind.model_config.get("env_prefix", "")
        yield from (f"{prefix}{field}".upper() for field in kind.model_fields)


def _inherited() -> dict[str, str]:
    """Return the variables that the program started with. If that is not known, none counts as changed."""
    import psutil

    with suppress(psutil.AccessDenied):  # That happens after a change of user.
        first = psutil.Process().environ()
        if first.keys() & os.environ.keys():  # Otherwise something like setproctitle has erased them.
            return first
    return dict(os.environ)


def _write_variables(variables: _Variables, _module: object) -> None:
    """In a task: set the variables that were sent, and fetch the others or guard against their use."""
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
    if fetched := fetch(variables.vault).get(_IN_THE_VAULT):
        for name, value in fetched.items():
            if name in variables.changed_credentials or name not in os.environ:
                os.environ[name] = value
    elif not isinstance(os.environ, _Guarded):
        # The vault gave nothing, as on another machine, so the unsent variables stay unknown.
        _guard(variables)
    # The executor sets MAPREDUCE_GPUS to the GPUs that it gave this process (`Template.environment_for`).
    # They replace any choice of the program's that was written above, which may be of another machine's GPUs.
    if gpus := os.environ.get("MAPREDUCE_GPUS"):
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus


def _guard(variables: _Variables) -> None:
    """Make `os.environ` fail the job when its code reads a variable that may differ from the program's."""

    def is_known(name: str) -> bool:
        """Return whether this worker's own value will do."""
        if name not in os.environ:
            return False
        if name not in variables.changed_credentials:  # The program only inherited it, as this worker has.
            return True
        digest = variables.changed_credentials[name]
        return digest is not None and check_of(os.environ[name]) == digest

    doubtful = {name: os.environ.get(name) for name in variables.unsent if not is_known(name)}
    members = {"doubtful": doubtful, "spelled_out_credentials": variables.spelled_out_credentials}
    # The class is changed in place, since modules may already hold the object `os.environ`.
    os.environ.__class__ = type("_Environ", (_Guarded, type(os.environ)), members)


class _Guarded(os._Environ):  # type: ignore[type-arg]
    """Fails the job if the user's code reads a variable that was not sent.

    Libraries have their fallbacks, so their reads are allowed, except of `spelled_out_credentials`.
    """

    doubtful: dict[str, str | None]  # the variables that may not be the program's, with their values here
    spelled_out_credentials: frozenset[str]

    def __getitem__(self, name: str) -> Any:
        if name not in self.doubtful or not (name in self.spelled_out_credentials or _called_by_user()):
            return super().__getitem__(name)
        try:
            value = super().__getitem__(name)
        except KeyError:
            value = None
        if value != self.doubtful[name]:  # The task has set it.
            return super().__getitem__(name)
        if REPLAYING:  # A module is being imported again, and its variables will get the program's values.
            return super().__getitem__(name)
        host = os.uname().nodename
        problem = f"has another value on {host}" if value else f"is not set on {host}"
        raise TaskError(
            f"Job failed: its code reads the variable {name}, which {problem}. It was not sent, since it "
            "looks like a credential or the code does not name it. Set the program's value for that worker."
        )


def _called_by_user() -> bool:
    """Return whether the user's own code, and not a library, is asking `os.environ` for one variable."""
    frame = sys._getframe(2)  # the caller of `_Guarded.__getitem__`
    # `os.getenv` and `os.environ.get` only pass the question on.
    while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
        if frame.f_code.co_name == "__iter__":  # It is going through the variables that there are.
            return False
        frame = frame.f_back
    loader = type(frame.f_globals.get("__loader__"))
    # The user's code either came by value, and has no loader, or is in a module that one of our importers has
    # loaded (`shipping/modules/importer.py`). A library's module has the loader that Python gave it.
    return loader is type(None) or loader.__module__.startswith("mapreduce.")
