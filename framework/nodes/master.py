"""The nodes that hold the journal: MasterNode and BackupNode. They differ only in how they start."""

import os
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from typing import ClassVar

from framework.journal.database import FILE_NAME, JournalFile
from framework.journal.records import Journal
from framework.net.addresses import is_loopback
from framework.nodes.node import Node
from framework.protocol.messages import Peer
from framework.protocol.token import Token
from framework.roles.effects import Effect, Persist
from framework.roles.member import MemberRole
from framework.web.access import SETTING, BindAddress
from framework.web.dashboard import Dashboard


class BackupNode(Node):
    """Holds a copy of the journal, and becomes the master if the master is lost."""

    kind = "member"
    founder: ClassVar[bool] = False  # whether it may lead a cluster that has never had a master
    role: MemberRole
    beside: Node | None = None  # a worker in the same process, which stops this node when it ends

    def __init__(
        self,
        *,
        bind: str | None = None,
        port: int | None = None,
        join: str | None = None,
        dashboard: str | None = None,
    ) -> None:
        super().__init__(bind=bind, port=port, join=join)
        self._dashboard_place = BindAddress.parse(dashboard or os.environ.get(SETTING, ""))

    def interrupt(self) -> None:
        """Stop on SIGINT. If a worker runs beside this node, that one leaves first."""
        if self.beside and self.joined.is_set():
            self.beside.interrupt()  # The worker needs a master, to count the files that only it holds.
        else:
            self.stop()

    def terminate(self) -> None:
        """Stop on SIGTERM. If a worker runs beside this node, that one drains first."""
        if self.beside and self.joined.is_set():
            self.beside.terminate()  # The worker needs a master while it hands over what it holds.
        else:
            self.stop()

    def _open(self, me: Peer, addresses: list[str], cleanup: ExitStack) -> MemberRole:
        """Open the journal and the dashboard, and merge in the journals of this home's stopped members."""
        self._file = cleanup.enter_context(closing(JournalFile(self.folder.path)))
        dashboard = Dashboard(self._dashboard_place, Token(self.secret, (me.address,)), self.log)
        self._dashboard = cleanup.enter_context(closing(dashboard))
        self._announced = False
        journal = Journal(self._file.read())
        # The last master of this home may have used another folder.
        with self.home.unclaimed(self.kind) as folders:
            for folder in (folder for folder in folders if (folder / FILE_NAME).exists()):
                with closing(JournalFile(folder)) as other:
                    self._file.write(journal.merge(other.read()))
        # With a token it joins a cluster that exists, unless the token names this very node.
        founder = self.founder and (self.token is None or me.address in self.token.addresses)
        election = self._election(me, addresses, founder=founder)
        return MemberRole(election, time.time_ns(), self.folder.state.members, journal)

    def apply(self, effects: Iterable[Effect]) -> None:
        """Carry out the role's effects, and have the dashboard follow whether this node leads."""
        super().apply(effects)
        # This cannot wait for the next tick, or a client could find a master that has no dashboard yet.
        self._dashboard.follow(self.role.master.status if self.role.master else None)

    def _carry_out(self, effect: Effect) -> None:
        """Write records to the journal's file, which is the one effect that only a member has."""
        assert isinstance(effect, Persist)
        self._file.write(effect.records)

    def _tick(self, now: float) -> None:
        """Run the dashboard, and on becoming the master log how to add workers."""
        self._dashboard.tick(now)
        if self.role.master and not self._announced:
            address = self.role.me.address
            if is_loopback(address):
                self.log("add workers with `make worker` or `mapreduce worker`")
                self.log("for other machines, restart with BIND=address or --bind address")
            else:
                token = Token(self.secret, (address,)).text()
                self.log(f"on each other machine, run: make worker JOIN={token}")
                self.log("without a clone, give that token to `mapreduce worker --join`")
        self._announced = self.role.master is not None


class MasterNode(BackupNode):
    """Hosts the JobsTracker. If the cluster has a master already, it joins as a backup."""

    founder = True
