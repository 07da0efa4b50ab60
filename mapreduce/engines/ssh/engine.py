"""Starts a worker on every host, a master on the first and a backup on the second, and is their client.

A login is the ssh process that reaches one host. Each host says `Hello` and is told what to `Start`, and the
first answers `Leading` once its master is ready.
"""

import os
import time
from contextlib import ExitStack, closing, suppress

from msgspec.structs import replace

from framework.errors import ClusterError
from framework.net.client import CONNECT_S, Client, NoMaster
from framework.plan import Demand
from framework.protocol.messages import VERSION, Body, Reply, Watch
from framework.protocol.token import SECRET_BYTES, Token
from framework.views import JobView
from mapreduce.engines import Show
from mapreduce.engines.cluster import ClusterEngine
from mapreduce.engines.needs import require
from mapreduce.engines.ssh.dialogue import Hello, Leading, Start
from mapreduce.engines.ssh.logins import Login, parse_hosts
from mapreduce.sizes import count_of

JOIN_S = 30.0
_NETWORK = "The hosts must accept TCP connections on any port, from this machine and from one another."


class SshEngine(ClusterEngine):
    """Runs a job on a cluster that it starts over ssh, and stops when the job has ended."""

    outlives_client = False

    def __init__(self, cluster: str, scratch: str | os.PathLike[str] | None) -> None:
        with ExitStack() as cleanup:
            hosts = parse_hosts(cluster).items()
            self._logins = [cleanup.enter_context(closing(Login(name, slots))) for name, slots in hosts]
            for login in self._logins:
                cleanup.callback(login.hang_up)  # All are told first, so that they stop side by side.
            token = self._start_nodes(os.fspath(scratch) if scratch else None)
            try:
                super().__init__(_HostsClient(token, self._logins[:2]), scratch, JOIN_S)
            except NoMaster:
                where = f"{self._logins[0].name} at {token.addresses[0]}"
                raise ClusterError(f"ssh works, but nothing else reaches {where}. {_NETWORK}") from None
            cleanup.callback(super().close)
            self._await_nodes()
            self._cleanup = cleanup.pop_all()

    def _start_nodes(self, scratch: str | None) -> Token:
        """Have each host start its nodes, and return the new cluster's token."""
        hellos = [login.expect(Hello) for login in self._logins]
        for login, hello in zip(self._logins, hellos, strict=True):
            if hello.version != VERSION:
                raise ClusterError(
                    f"Host {login.name} runs {hello.version}, and this process runs {VERSION}. "
                    "Install the same version of mapreduce there."
                )
        secret, interfaces = os.urandom(SECRET_BYTES), tuple(hello.interface for hello in hellos)
        first, *others = self._logins
        first.tell(Start(secret, first.slots, scratch, interfaces, member="master", master=None))
        master = first.expect(Leading).address
        for login in others:
            start = Start(secret, login.slots, scratch, interfaces, member=None, master=master)
            login.tell(replace(start, member="backup") if login is others[0] else start)
        return Token(secret, (master,))

    def _await_nodes(self) -> None:
        """Wait until every host's nodes have joined, or raise ClusterError."""
        deadline, hosts = time.monotonic() + JOIN_S, len(self._logins)
        while len(self.cluster.workers) < hosts or (hosts > 1 and not self.cluster.backups):
            for login in self._logins:
                if not login.alive:
                    raise login.failure()
            if time.monotonic() > deadline:
                joined = ", ".join(worker.host for worker in self.cluster.workers) or "none"
                raise ClusterError(
                    f"Not every host reached the master at {self.cluster.master.address} in {JOIN_S:g} s "
                    f"(those that did: {joined}). {_NETWORK}"
                )
            time.sleep(0.02)
            self.cluster = self.client.status(jobs=False)

    def describe(self) -> str:
        return f"over ssh: {count_of(len(self._logins), 'host')}, {count_of(self.slots(), 'slot')}"

    def check_needs(self, demand: Demand) -> None:
        """Raise JobFailed if no host has the resources that a stage's tasks ask for."""
        require(demand, {f"{w.host} ({w.id})": (w.slots, w.resources) for w in self.cluster.workers})

    def attach(self, job: str) -> JobView | None:
        """Return None, since a cluster that has only just been started knows no earlier job."""
        return None

    def follow(self, show: Show) -> JobView:
        """Wait for the job to end, and return its last view. If the cluster is lost, the job has failed."""
        try:
            view = super().follow(show)
        except ClusterError as error:
            return replace(self._view, state="failed", ended_at=time.time(), error=f"Job failed: {error}")
        with suppress(ClusterError):  # The cluster is about to stop, so the job's attempts are fetched first.
            if update := self.client.request(Watch(view.id, attempts=True)).update:
                return update.job
        return view

    def close(self) -> None:
        self._cleanup.close()


class _HostsClient(Client):
    """A client that gives up once the hosts that could lead are gone, since nobody will restart them."""

    def __init__(self, token: Token, members: list[Login]) -> None:
        super().__init__(token)
        self._members = members

    def request(self, body: Body, patience_s: float = CONNECT_S) -> Reply:
        try:
            return super().request(body, patience_s)
        except NoMaster:
            if any(login.alive for login in self._members):
                raise
        raise ClusterError("\n".join(str(login.failure()) for login in self._members))
