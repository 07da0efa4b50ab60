"""Opens the dashboard when a node takes the lead, and closes it when the node steps down."""

import errno
import os
import socket
import sys
from collections.abc import Callable

from framework.errors import ClusterError
from framework.protocol.token import Token
from framework.roles.status import StatusService
from framework.web.access import BindAddress, token_of
from framework.web.listener import Listener


class Dashboard:
    def __init__(self, place: BindAddress | None, cluster: Token, log: Callable[[str, str], None]) -> None:
        self._place, self._cluster, self._log = place, cluster, log
        self._status: StatusService | None = None
        self._listener: Listener | None = None
        if place:
            _check(place)

    def follow(self, status: StatusService | None) -> None:
        """`status` is None while another node leads."""
        if status is self._status:
            return
        self.close()
        self._status = status
        if status and self._place:
            try:
                self._listener = Listener(self._place, self._cluster)
            except OSError as error:  # no reason to leave the cluster without a master
                self._log(f"no dashboard: {error.strerror}", "WARNING")
            self._announce()

    def tick(self, now: float) -> None:
        if self._listener:
            self._listener.tick(now)
            self._announce()

    def close(self) -> None:
        if self._listener:
            self._listener.close()
            self._listener = None

    def _announce(self) -> None:
        status, listener = self._status, self._listener
        if not (status and listener) or status.dashboard.startswith(listener.address):
            return
        status.dashboard = f"{listener.address}?token={token_of(self._cluster.secret)}"
        if listener.displaced_from:
            line = f"port {listener.displaced_from} is in use; the dashboard moves there once it is free"
            self._log(line, "WARNING")
        # A log file is read by more people than a terminal.
        without_token = f"{listener.address} (`mapreduce status` gives it with its token)"
        self._log(f"dashboard at {status.dashboard if sys.stderr.isatty() else without_token}", "INFO")


def _check(place: BindAddress) -> None:
    """So that a backup's wrong setting is found when it starts, not when it is needed."""
    try:
        socket.create_server((place.host, place.port or 0)).close()
    except OSError as error:
        if error.errno != errno.EADDRINUSE:  # by the present master, most likely
            where = f"{place.host}:{place.port}" if place.port else place.host
            reason = os.strerror(error.errno or 0)
            raise ClusterError(f"The dashboard cannot listen on {where}: {reason}.") from None
