"""What the master knows of one worker's share of the store."""

from dataclasses import dataclass, field

from framework.protocol.store_messages import DAMAGED, PARTIAL, Commands, Holder, Space
from framework.roles.metadata.derived import PREFIX


def is_good_copy(name: str) -> bool:
    """Return whether a name on a disk is a good copy of a stored file.

    It is not if it is partly written or damaged, or derived: made by `fm map`, which can make it again.
    """
    return not (name.startswith(PREFIX) or name.endswith((PARTIAL, DAMAGED)))


@dataclass(eq=False, slots=True)
class Disk:
    """One worker's blobs and what it is to do next. A dict with None for its values is a queue of blobs."""

    holder: Holder
    run: str  # the id of the worker's present series of reports, which starts again when one is lost
    joined_at: float
    number: int = -1  # the number of the last report
    reply: Commands = field(default_factory=Commands)  # the reply to the last report, in case that is resent
    complete: bool = False  # whether the worker has told all that it holds
    free_bytes: int = 0
    held: dict[str, int] = field(default_factory=dict)  # the size in bytes of each blob
    stored_bytes: int = 0
    derived_bytes: int = 0
    confirm: list[str] = field(default_factory=list)  # blobs that a client says it has written here
    delete: list[str] = field(default_factory=list)
    wanted: dict[str, None] = field(default_factory=dict)  # blobs that it is to copy
    sought: dict[str, None] = field(default_factory=dict)  # lost blobs, to look for on this machine
    copying: set[str] = field(default_factory=set)  # the batch that it was last told to copy

    draining: bool = False  # whether the worker is about to leave, and is handing its blobs over
    is_released: bool = False  # It has handed everything over, and has been told that it may leave.
    drain_began_at: float = 0
    waits_for_a_worker: bool = False  # It must not leave while no worker can take its last copies.
    needed: dict[str, None] = field(default_factory=dict)  # blobs that others have yet to take from it
    last_copies: dict[str, None] = field(default_factory=dict)  # blobs that only draining workers have

    def space(self) -> Space:
        """Return how full the disk is, as clients are told."""
        return Space(self.holder, self.free_bytes, len(self.held), self.stored_bytes, self.derived_bytes)
