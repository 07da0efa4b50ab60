"""Which store a client uses: a token's cluster's, or else its home's, whether or not a cluster runs there."""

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

PROBE_S = 8.0  # longer than any failover


def open_store(token: str | None = None) -> Store:
    return Store(open_link(token))


def open_link(token: str | None = None) -> Link:
    return _cluster_link(Token.parse(token)) if token else HomeLink(Home())


def _cluster_link(token: Token, home: Home | None = None) -> "ClusterLink":
    # Only now, as zmq is slow to import.
    from framework.net.client import Client
    from framework.store.remote import ClusterLink

    return ClusterLink(lambda: Client(token, home.addresses if home else tuple))


class HomeLink:
    """For any number of threads. It goes on working if a master starts or stops."""

    def __init__(self, home: Home) -> None:
        self._home, self._offline = home, OfflineMaster(home)
        self._cluster: ClusterLink | None = None
        self._reached = False  # Once a master has answered, a failover is worth waiting for.
        self._lock = threading.Lock()

    def ask(self, address: str, request: StoreRequest) -> StoreReply:
        if isinstance(request, messages.WorkerRequest):
            if address.startswith("/"):
                return BlobDirectory(address).answer(request)
            return self._connected().ask(address, request)
        if reply := self._offline.handle(request):
            return reply
        cluster, outsiders = self._connected(), self._offline.outsiders
        if self._reached or not outsiders or self._home.alive("member") or cluster.has_master(PROBE_S):
            self._reached = True
            return cluster.ask(MASTER, request)
        if isinstance(request, messages.Retire) and (reply := self._offline.handle(request, alone=True)):
            return reply
        member, host = min(outsiders.items())
        raise StoreError(
            f"The store's master does not answer, and {self._home.path} cannot stand in for it, since member "
            f"{member} lives {f'on {host}' if host else 'elsewhere'}. Start a master or backup. If that "
            f"member is gone for good, run `mapreduce retire {member}`."
        )

    def close(self) -> None:
        if self._offline.untidy:
            with suppress(StoreError):
                self._offline.handle(messages.GetUsage())
        if self._cluster:
            self._cluster.close()

    def _connected(self) -> "ClusterLink":
        with self._lock:
            if not self._cluster:
                self._cluster = _cluster_link(Token(self._home.ensure_secret(), ()), self._home)
            return self._cluster
