"""Which workers a blob's copies go to."""

from collections.abc import Collection, Iterable

from xxhash import xxh3_64_intdigest

from framework.protocol.store_messages import Holder, Space

RESERVE_BYTES = 256 << 20  # A disk with less to spare is chosen last, and takes no repairs.


def has_room(free_bytes: int, size_bytes: int) -> bool:
    """Return whether a disk can take a blob and still have its reserve."""
    return free_bytes >= size_bytes + RESERVE_BYTES


def choose(
    blob: str, size_bytes: int, spaces: Iterable[Space], copies: int, having: Collection[Holder] = ()
) -> list[Holder]:
    """Return the workers to add copies on, until each copy is on a host of its own, or no host has room.

    `copies` is how many are wanted in all, and `having` are the workers that count as having one already.
    """

    hosts = {holder.host for holder in having}
    chosen: list[Holder] = []

    def drawbacks(space: Space) -> tuple[bool, bool]:
        """Return whether a disk is too full, and whether its host has a copy already."""
        return not has_room(space.free_bytes, size_bytes), space.holder.host in hosts

    left = [space for space in spaces if space.holder not in having]
    # Each blob has its own order of workers, which spreads the blobs with no random source.
    left.sort(key=lambda space: xxh3_64_intdigest(f"{blob} {space.holder.id}".encode()))
    while left and len(hosts) < copies:
        best = min(left, key=drawbacks)
        # There are enough copies, and one more would not be on a new host with room.
        if any(drawbacks(best)) and len(having) + len(chosen) >= copies:
            break
        left.remove(best)
        hosts.add(best.holder.host)
        chosen.append(best.holder)
    return chosen
