"""Which workers a blob's copies go to."""

from collections.abc import Collection, Iterable

from xxhash import xxh3_64_intdigest

from framework.protocol.store_messages import Holder, Space

RESERVE_BYTES = 256 << 20  # a disk with less to spare is chosen last, and takes no repairs


def has_room(free_bytes: int, size_bytes: int) -> bool:
    return free_bytes >= size_bytes + RESERVE_BYTES


def choose(
    blob: str, size_bytes: int, spaces: Iterable[Space], copies: int, having: Collection[Holder] = ()
) -> list[Holder]:
    """Where to add copies, so that there are enough of them and on as many hosts as have room."""

    def drawbacks(space: Space) -> tuple[bool, bool]:
        return not has_room(space.free_bytes, size_bytes), space.holder.host in hosts

    left = [space for space in spaces if space.holder not in having]
    left.sort(key=lambda space: xxh3_64_intdigest(f"{blob} {space.holder.id}".encode()))
    hosts, chosen = {holder.host for holder in having}, list[Holder]()
    while left and len(hosts) < copies:
        best = min(left, key=drawbacks)
        if any(drawbacks(best)) and len(having) + len(chosen) >= copies:
            break
        left.remove(best)
        hosts.add(best.holder.host)
        chosen.append(best.holder)
    return chosen
