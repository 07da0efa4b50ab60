"""What the master knows of one worker's share of the store."""

from dataclasses import dataclass, field

from framework.protocol.store_messages import DAMAGED, PARTIAL, Commands, Holder, Space
from framework.roles.metadata.derived import PREFIX


def is_whole(name: str) -> bool:
    """Return whether a name on a disk is a good copy of a stored file, and not a derived one."""
    return not (name.startswith(PREFIX) or name.endswith((PARTIAL, DAMAGED)))


@dataclass(eq=False, slots=True)
class Disk:
    """One worker's blobs and what it is to do next. A dict with None for its values is a queue of blobs."""

    holder: Holder
    run: str
    joined_at: float
    number: int = -1
    reply: Commands = field(default_factory=Commands)
    complete: bool = False
    free_bytes: int = 0
    held: dict[str, int] = field(default_factory=dict)  # with the size that each counts for
    stored_bytes: int = 0
    derived_bytes: int = 0
    confirm: list[str] = field(default_factory=list)
    delete: list[str] = field(default_factory=list)
    wanted: dict[str, None] = field(default_factory=dict)
    sought: dict[str, None] = field(default_factory=dict)  # lost blobs, to look for on this machine
    copying: set[str] = field(default_factory=set)

    draining: bool = False
    drain_began_at: float = 0
    waits_for_a_worker: bool = False
    needed: dict[str, None] = field(default_factory=dict)  # while it drains, what others have yet to take
    last_copies: dict[str, None] = field(default_factory=dict)  # what no worker that stays has at all

    def space(self) -> Space:
        return Space(self.holder, self.free_bytes, len(self.held), self.stored_bytes, self.derived_bytes)
