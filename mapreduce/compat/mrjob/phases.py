"""A job's steps, as the mappers, combiners and reducers that its lines pass through."""

import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from mapreduce.compat.mrjob.api.step import ROLES, MRStep
from mapreduce.compat.mrjob.api.util import cmd_line
from mapreduce.errors import JobFailed


class Phase(NamedTuple):
    """Describes the mapper, the combiner or the reducer of one step."""

    step: int  # from 0
    role: str  # one of ROLES
    command: str | None  # It stands in for the Python code.
    pre_filter: str | None  # a command that the lines pass through before the Python code


def phases_of(steps: Sequence[Any]) -> list[Phase]:
    """Return the phases of these steps in order, or refuse a step that cannot be run here."""
    phases = []
    for number, step in enumerate(steps):
        if not isinstance(step, MRStep):
            raise JobFailed(f"Cannot run step {number + 1}: it is a {type(step).__name__}, not an MRStep.")
        if number > 0 and step["mapper_raw"]:
            raise JobFailed(f"Cannot run step {number + 1}: only the first step may have mapper_raw.")
        # A mapper that passes pairs on is implied where the input is read, and before a combiner.
        needs_mapper = number == 0 or step.has("combiner")
        for role in ROLES:
            if step.has(role) or (role == "mapper" and needs_mapper):
                command = _without_shell(step[f"{role}_cmd"])
                pre_filter = _as_text(step[f"{role}_pre_filter"])
                phases.append(Phase(number, role, command, pre_filter))
    return phases


def _without_shell(command: str | Sequence[str] | None) -> str | None:
    """Return a command quoted so that a shell sees only its words.

    Hadoop gives a command no shell, so `|` and `$` in it are plain text. A filter does get one.
    """
    try:
        return _as_text(shlex.split(command) if isinstance(command, str) else command)
    except ValueError as error:
        raise JobFailed(f"Cannot run the command `{command}`: {error}.") from None


def _as_text(command: str | Sequence[str] | None) -> str | None:
    """Return a command as one string, if it was given as a list of words."""
    return command if isinstance(command, str | None) else cmd_line(command)
