"""A shell command that is ready to be sent to tasks."""

from dataclasses import dataclass, field

from mapreduce.commands.reach import Reach
from mapreduce.storage.side import SideFiles


@dataclass(frozen=True)
class Script:
    command: str  # as the user wrote it
    text: str  # as bash runs it
    files: SideFiles  # those that it names, and any others that go with it
    absolute: tuple[tuple[int, str], ...] = ()  # where the text names one by an absolute path
    locale: dict[str, str] = field(default_factory=dict)  # the submitter's, by category
    reach: Reach = field(default_factory=Reach)  # what else it may read
    inferred: tuple[str, ...] = ()  # the files that are sent only because its code has their names
