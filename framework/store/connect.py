"""Opens the store: a cluster's, given its token, or else the one in this machine's home."""

import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from framework.home.folders import Home
from framework.protocol import store_messages as messages
from framework.protocol.store_messages import MASTER, Link, StoreError, StoreReply, StoreRequest
from framework.protocol.token import Token
from framework.store.client import Store
from framework.store.directory import BlobDirectory
from framework.store.offline import OfflineMaster

if TYPE_CHECKING:
    from framework.store.remote import ClusterLink

PROBE_S = 8.0  # This is longer than any failover takes.


def open_store(token: str | None = None) -> Store:
    """Return the store of the token's cluster, or with no token this home's. Close it after use."""
    return Store(open_link(token))


def open_link(token: str | None = None) -> Link:
    """Return a link to the store of the token's cluster, or with no token to this home's."""
    return _cluster_link(Token.parse(token)) if token else HomeLink(Home())


def _cluster_link(token: Token, home: Home | None = None) -> "ClusterLink":
    # These are imported late, as zmq is slow to import.
    from framework.net.client import Client
    from framework.store.remote import ClusterLink

    return ClusterLink(lambda: Client(token, home.addresses if home else lambda: ()))


class HomeLink:
    """Reaches a home's store, through its master if one runs and otherwise through its files.

    Any number of threads may use it, and it goes on working if a master starts or stops.
    """

    def __init__(self, home: Home) -> None:
        self._home, self._offline = home, OfflineMaster(home)
        self._cluster: ClusterLink | None = None
        self._reached = False  # Once a master has answered, a failover is worth waiting for.
        self._lock = threading.Lock()

    def ask(self, address: str, request: StoreRequest) -> StoreReply:
        """Answer from the home's own files if no master is needed, and otherwise ask the master."""
        if isinstance(request, messages.WorkerRequest):
            # A stopped worker's share of the store has its folder for an address.
            if address.startswith("/"):
                return BlobDirectory(address).answer(request)
            return self._connected().ask(address, request)
        if reply := self._offline.handle(request):
            return reply
        cluster = self._connected()
        outsiders = self._offline.outsiders  # the masters and backups that live in other homes
        # A master is waited for if there is any sign of one. With no outsiders, the home's files were refused
        # only because a member runs here.
        if self._reached or not outsiders or self._home.alive("member") or cluster.has_master(PROBE_S):
            self._reached = True
            return cluster.ask(MASTER, request)
        # Retiring a member that is gone is the one change that this home may make without the others.
        if isinstance(request, messages.Retire) and (reply := self._offline.handle(request, alone=True)):
            return reply
        member, host = min(outsiders.items())
        raise StoreError(
            f"The store's master does not answer, and {self._home.path} cannot stand in for it, since member "
            f"{member} lives {f'on {host}' if host else 'elsewhere'}. Start a master or backup. If that "
            f"member is gone for good, run `mapreduce retire {member}`."
        )

    def close(self) -> None:
        """Delete what offline changes have made needless, and close any connections."""
        # It is untidy while the workers' folders may still hold blobs that the journal has removed.
        if self._offline.untidy:
            with suppress(StoreError):
                self._offline.handle(messages.GetUsage())  # This request always makes it tidy up first.
        if self._cluster:
            self._cluster.close()

    def _connected(self) -> "ClusterLink":
        """Return the link to the home's cluster, which is made when it is first needed."""
        with self._lock:
            if not self._cluster:
                self._cluster = _cluster_link(Token(self._home.ensure_secret(), ()), self._home)
            return self._cluster
