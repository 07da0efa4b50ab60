"""A job's steps, as the mappers, combiners and reducers that its lines pass through."""

import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from mapreduce.compat.mrjob.api.step import ROLES, MRStep
from mapreduce.compat.mrjob.api.util import cmd_line
from mapreduce.errors import JobFailed


class Phase(NamedTuple):
    step: int  # from 0
    role: str
    command: str | None  # It stands in for the Python code.
    pre_filter: str | None


def phases_of(steps: Sequence[Any]) -> list[Phase]:
    phases = []
    for number, step in enumerate(steps):
        if not isinstance(step, MRStep):
            raise JobFailed(f"Cannot run step {number + 1}: it is a {type(step).__name__}, not an MRStep.")
        if number and step["mapper_raw"]:
            raise JobFailed(f"Cannot run step {number + 1}: only the first step may have mapper_raw.")
        # A mapper that passes pairs on is implied where the input is read, and before a combiner.
        implied = not number or step.has("combiner")
        phases += [
            Phase(number, role, _without_shell(step[f"{role}_cmd"]), _as_text(step[f"{role}_pre_filter"]))
            for role in ROLES
            if step.has(role) or (role == "mapper" and implied)
        ]
    return phases


def _without_shell(command: str | Sequence[str] | None) -> str | None:
    """Hadoop gives a command no shell, so `|` and `$` in it are plain text. A filter has one."""
    try:
        return _as_text(shlex.split(command) if isinstance(command, str) else command)
    except ValueError as error:
        raise JobFailed(f"Cannot run the command `{command}`: {error}.") from None


def _as_text(command: str | Sequence[str] | None) -> str | None:
    return command if isinstance(command, str | None) else cmd_line(command)
