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
    """A member's dashboard, which is open only while that member leads. With no `place` it never opens."""

    def __init__(self, place: BindAddress | None, cluster: Token, log: Callable[[str, str], None]) -> None:
        self._place, self._cluster, self._log = place, cluster, log
        self._status: StatusService | None = None
        self._listener: Listener | None = None
        if place:
            _check(place)

    def follow(self, status: StatusService | None) -> None:
        """Open the dashboard when this node takes the lead. `status` is None while another node leads."""
        if status is self._status:
            return
        self.close()
        self._status = status
        if status and self._place:
            try:
                self._listener = Listener(self._place, self._cluster)
            except OSError as error:  # That is no reason to leave the cluster without a master.
                self._log(f"no dashboard: {error.strerror}", "WARNING")
            self._announce()

    def tick(self, now: float) -> None:
        """Do the listener's periodic work, and announce the address if that has changed."""
        if self._listener:
            self._listener.tick(now)
            self._announce()

    def close(self) -> None:
        if self._listener:
            self._listener.close()
            self._listener = None

    def _announce(self) -> None:
        """Put the dashboard's address in the master's status and in its log, unless it is there already."""
        status, listener = self._status, self._listener
        if not (status and listener) or status.dashboard.startswith(listener.address):
            return
        status.dashboard = f"{listener.address}?token={token_of(self._cluster.secret)}"
        if listener.displaced_from:
            line = f"port {listener.displaced_from} is in use; the dashboard moves there once it is free"
            self._log(line, "WARNING")
        if sys.stderr.isatty():
            self._log(f"dashboard at {status.dashboard}", "INFO")
        else:  # A log file is read by more people than a terminal, so it does not get the token.
            self._log(f"dashboard at {listener.address} (`mapreduce status` gives it with its token)", "INFO")


def _check(place: BindAddress) -> None:
    """Raise ClusterError if the dashboard could never listen there.

    That way a backup's wrong setting is found when it starts, and not when it takes over.
    """
    try:
        socket.create_server((place.host, place.port or 0)).close()
    except OSError as error:
        if error.errno != errno.EADDRINUSE:  # A port that is in use is most likely the present master's.
            where = f"{place.host}:{place.port}" if place.port else place.host
            reason = os.strerror(error.errno or 0)
            raise ClusterError(f"The dashboard cannot listen on {where}: {reason}.") from None
