"""Decides whether a task process has grown because it leaks memory, or only because it has loaded a model."""

from framework.system.limits import MIN_SLOT_BYTES, default_slots, usable_memory_bytes

USUAL_LEAK_BYTES = 256 << 20
SHARE_OF_A_SLOT = 0.25  # On a small machine the limit is this much of a slot's memory.
SHARE_OF_LOADED = 0.25  # A process may always leak this much of what it has loaded.


class Growth:
    """Follows the size of one task process from the end of one task to the end of the next.

    What it gains in its first task, or in one that sets it up, counts as loaded, since a new process would
    gain that again. The rest counts as leaked.
    """

    def __init__(self) -> None:
        self._size_bytes = self._loaded_bytes = 0
        self._is_loading = True

    def expect_loading(self) -> None:
        """Say that the next task will set the process up."""
        self._is_loading = True

    def note(self, size_bytes: int) -> None:
        """Take the size of the process after a task."""
        if self._is_loading:
            self._loaded_bytes += max(0, size_bytes - self._size_bytes)
        self._size_bytes, self._is_loading = size_bytes, False

    def is_a_leak(self) -> bool:
        """Return whether the process should be replaced. One that is costly to load may leak more first."""
        leaked_bytes = self._size_bytes - self._loaded_bytes
        if leaked_bytes <= max(MIN_SLOT_BYTES, self._loaded_bytes) * SHARE_OF_LOADED:
            return False
        slot_bytes = usable_memory_bytes() // default_slots()
        return leaked_bytes > min(USUAL_LEAK_BYTES, slot_bytes * SHARE_OF_A_SLOT)
