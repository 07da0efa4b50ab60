"""The end of what a job's tasks printed, in bounded memory."""

LIVE_BYTES = 8 << 20
KEPT_BYTES = 64 << 10


class Tail:
    def __init__(self) -> None:
        self._data = bytearray()
        self.cursor = 0  # bytes ever added

    def add(self, output: bytes) -> None:
        self._data += output
        self.cursor += len(output)
        del self._data[:-LIVE_BYTES]

    def since(self, cursor: int) -> bytes:
        # A cursor from another master may lie ahead of this one.
        wanted = self.cursor - cursor if cursor <= self.cursor else self.cursor
        if wanted > len(self._data):
            return f"[{wanted - len(self._data):,} bytes of task output not kept]\n".encode() + self._data
        return bytes(self._data[len(self._data) - wanted :])

    def kept(self) -> bytes:
        """What goes into the job's history."""
        return bytes(self._data[-KEPT_BYTES:])
