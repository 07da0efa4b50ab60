"""A shell command that is ready to be sent to tasks."""

from dataclasses import dataclass, field
from typing import NamedTuple

from mapreduce.commands.reach import Reach
from mapreduce.storage.side import SideFiles


class NamedFile(NamedTuple):
    """Holds the name of a local file as a command has it, and where in the command's text it begins."""

    position: int
    name: str


@dataclass(frozen=True)
class Script:
    """Holds a command with all that a task needs in order to run it."""

    command: str  # as the user wrote it
    text: str  # as bash runs it
    files: SideFiles  # the files that the command names, and any others that are sent with it
    absolute: tuple[NamedFile, ...] = ()  # the files that the command names by an absolute path
    locale: dict[str, str] = field(default_factory=dict)  # the submitter's locale, by category
    reach: Reach = field(default_factory=Reach)  # the other files and the variables that it may read
    inferred: tuple[str, ...] = ()  # the files that are sent only because a script or inner code names them
