"""Which store a client uses: a token's cluster's, or else its home's, whether or not a cluster runs there."""

import threading
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from framework.home import Home
from framework.store.client import Store
from framework.store.messages import MASTER, Check, Get, Link, Put, Reply, Request, StoreError, Survey
from framework.store.offline import OfflineMaster
from framework.store.shelf import Shelf
from framework.token import Token

if TYPE_CHECKING:
    from framework.store.remote import ClusterLink

PROBE_S = 2.0


def open_store(token: str | None = None) -> Store:
    return Store(open_link(token))


def open_link(token: str | None = None) -> Link:
    return _cluster_link(Token.parse(token)) if token else HomeLink(Home())


def _cluster_link(token: Token, home: Home | None = None) -> "ClusterLink":
    # Only now, as zmq is slow to import.
    from framework.nodes.client import Client
    from framework.store.remote import ClusterLink

    return ClusterLink(lambda: Client(token, home.addresses if home else tuple))


class HomeLink:
    """For any number of threads. It goes on working if a master starts or stops."""

    def __init__(self, home: Home) -> None:
        self._home, self._offline = home, OfflineMaster(home)
        self._cluster: ClusterLink | None = None
        self._lock = threading.Lock()

    def ask(self, address: str, request: Request) -> Reply:
        if isinstance(request, Put | Get | Check):
            if address.startswith("/"):
                return Shelf(address).answer(request)
            return self._connected().ask(address, request)
        if self._only_workers and self._master_is_elsewhere:
            return self._connected().ask(MASTER, request)
        if self._only_workers and self._is_guest:  # no master would ever see what was stored here
            raise StoreError(
                f"The store's names are with the master that the workers in {self._home.path} joined, "
                "and it does not answer. Start it, or set MAPREDUCE_HOME to another folder."
            )
        if reply := self._offline.handle(request):
            return reply
        return self._connected().ask(MASTER, request)

    def close(self) -> None:
        if self._offline.untidy:
            with suppress(StoreError):
                self._offline.handle(Survey())
        if self._cluster:
            self._cluster.close()

    @cached_property
    def _only_workers(self) -> bool:
        return bool(self._home.secret()) and self._home.alive("worker") and not self._home.alive("keeper")

    @cached_property
    def _master_is_elsewhere(self) -> bool:
        return self._connected().has_master(PROBE_S)

    @cached_property
    def _is_guest(self) -> bool:
        """Its workers have had a master, and neither master nor backup has ever run here."""
        return not self._home.states("keeper") and any(
            state.epoch[0] for state in self._home.states("worker")
        )

    def _connected(self) -> "ClusterLink":
        with self._lock:
            if not self._cluster:
                self._cluster = _cluster_link(Token(self._home.ensure_secret(), ()), self._home)
            return self._cluster
