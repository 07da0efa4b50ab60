"""Passes objects between a process and its own children. Nothing from the network is unpickled here."""

import pickle
import socket
import struct
from typing import Any

_LENGTH = struct.Struct("<Q")


class Channel:
    """Sends and receives pickled objects over a socket."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(None)  # The program may have set a default.
        self.socket = connection

    def send(self, message: object) -> None:
        """Send one object."""
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self.socket.sendall(_LENGTH.pack(len(data)) + data)

    def receive(self) -> Any:
        """Wait for the next object and return it. Raise EOFError once the other end is gone."""
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        return pickle.loads(self._read(length))

    def _read(self, length: int) -> bytearray:
        data = bytearray(length)
        rest = memoryview(data)
        while rest:
            received = self.socket.recv_into(rest)
            if not received:
                raise EOFError
            rest = rest[received:]
        return data
