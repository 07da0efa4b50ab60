"""The master's side of the dashboard: it holds the port, and starts a server when someone first connects.

So the master imports no web library, and neither a slow page nor a flood of requests can hold up its loop.
"""

import select
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from framework.net.addresses import reachable_as
from framework.protocol.token import Token
from framework.web.access import BindAddress, port_of

RESTART_S = 2.0
_ROOT = str(Path(__file__).parents[2])
# The server's program. Its standard input ends when the master does. It watches for that even before its
# slow imports, so that the port is freed at once.
_START = f"""
import os, sys, threading
token = input()
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
if {_ROOT!r} not in sys.path:
    sys.path.insert(0, {_ROOT!r})
from framework.web.server import serve
serve(token, map(int, sys.argv[1:]))
"""


class Listener:
    """Holds the dashboard's port and its server process. If the port is taken, it uses another meanwhile."""

    def __init__(self, place: BindAddress, cluster: Token) -> None:
        self._host, self._cluster = place.host, cluster
        self._wanted_port = port_of(cluster.secret) if place.port is None else place.port
        self._sockets: list[socket.socket] = []
        self._server: subprocess.Popen[bytes] | None = None
        self._start_at = 0.0
        try:
            self._listen(self._wanted_port)
        except OSError:
            self._listen(0)

    @property
    def displaced_from(self) -> int | None:
        """The port that it should have, while another process has that."""
        return None if self._wanted_port in (0, self._port) else self._wanted_port

    def tick(self, now: float) -> None:
        """Move to the wanted port once that is free, and start a server if someone is waiting for one."""
        if self.displaced_from:
            # The last master may have been slow to let go of it, and open pages are waiting there.
            with suppress(OSError):
                self._listen(self._wanted_port)
                self._stop_server()  # It lacks the new socket, which the next server will get.
        is_served = self._server is not None and self._server.poll() is None
        if not is_served and now >= self._start_at and self._has_visitor():
            self._start_at = now + RESTART_S
            with suppress(OSError):  # If no process can start, the visitor waits for the next try.
                self._start_server()

    def close(self) -> None:
        """Stop the server and free the ports."""
        self._stop_server()
        for listening in self._sockets:
            listening.close()

    def _has_visitor(self) -> bool:
        """Return whether a connection is waiting to be accepted."""
        poller = select.poll()
        for listening in self._sockets:
            poller.register(listening, select.POLLIN)
        return bool(poller.poll(0))

    def _listen(self, port: int) -> None:
        """Listen on one more port, which becomes the one in `address`."""
        self._sockets.append(socket.create_server((self._host, port)))
        self._port = self._sockets[-1].getsockname()[1]
        self.address = f"http://{reachable_as(self._host)}:{self._port}/"

    def _start_server(self) -> None:
        self._stop_server()
        descriptors = [listening.fileno() for listening in self._sockets]
        self._server = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *map(str, descriptors)],
            bufsize=0,
            stdin=subprocess.PIPE,
            pass_fds=descriptors,
            start_new_session=True,  # Ctrl-C is the master's to handle.
        )
        assert self._server.stdin
        self._server.stdin.write(f"{self._cluster.text()}\n".encode())

    def _stop_server(self) -> None:
        if self._server:
            with self._server:
                self._server.kill()
            self._server = None
