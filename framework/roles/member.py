"""A node that holds the journal: a backup while another leads, and the master when it wins."""

from collections.abc import Iterable

from framework.journal.records import POSITION, Journal
from framework.protocol.messages import Body, Envelope, Join, Replicate, Stored
from framework.protocol.store_messages import Later
from framework.roles.effects import Effect, Persist
from framework.roles.election import Election
from framework.roles.master import MasterRole
from framework.roles.node import NodeRole
from framework.roles.replication import batches
from framework.roles.store import answer, is_for_store
from framework.tracker.events import Log


class MemberRole(NodeRole):
    """Stores the master's records as a backup, and has a MasterRole while it leads."""

    def __init__(
        self, election: Election, first_session: int, members: tuple[str, ...], journal: Journal
    ) -> None:
        super().__init__(election, first_session, members)
        # The journal may come from another node of this home, and later writes must outrank its records.
        election.position = journal.rank(POSITION)
        election.epoch = max(election.epoch, (election.position[0], ""))
        self.journal = journal
        self.master: MasterRole | None = None

    def tick(self, now: float) -> list[Effect]:
        effects = super().tick(now)
        return effects + self.master.tick(now) if self.master else effects

    def hung_up(self, address: str, now: float, *, refused: bool) -> list[Effect]:
        if self.master:
            self.master.followers.connection_closed(address, now)
        return super().hung_up(address, now, refused=refused)

    def leave(self) -> list[Effect]:
        return self.master.leave() if self.master else super().leave()

    def _followers(self) -> Iterable[str]:
        return (follower.peer.address for follower in self.master.followers) if self.master else ()

    def _deliver(self, envelope: Envelope, now: float) -> list[Effect]:
        """Pass an envelope to the master's role, or as a backup to the session with the master."""
        if self.master:
            return self.master.receive(envelope, now)
        # Only the master serves the store, so the sender is told to try again later.
        if is_for_store(envelope):
            return [answer(self.me, envelope, Later())]
        return super()._deliver(envelope, now)

    def _settle(self, now: float) -> list[Effect]:
        """Step down or take the lead, as the election says, and bring the session in line."""
        effects: list[Effect] = []
        if self.master:
            self.members = tuple(sorted(self.journal.members))
            self.election.position = self.journal.rank(POSITION)
        if self.master and not self.election.leading:
            self.master = None
            effects.append(
                Log(f"stepping down: epoch {self.election.epoch[0]} has begun elsewhere", "WARNING")
            )
        effects += super()._settle(now)
        if self.election.leading and not self.master:
            self.master = MasterRole(self.election, self.journal, now)
            effects.append(Log(f"leading as master at {self.me.address}, epoch {self.election.epoch[0]}"))
            effects += self.master.resume(self.members, now)
        return effects

    def _opening(self) -> list[Body]:
        """Return the first messages of a session with the master: a Join, and this node's whole journal."""
        # It may have led on the other side of a network split, so the master needs its journal too.
        return [Join(members=self.members), *batches(self.journal.records.values())]

    def _obey(self, body: Body) -> list[Effect]:
        """Store a write from the master once all its batches have come, and confirm it."""
        assert self.session
        if not isinstance(body, Replicate):
            return []
        records = self.session.assemble(body)
        if records is None:
            return []
        changed = self.journal.merge(records)
        self.election.position = self.journal.rank(POSITION)
        effects: list[Effect] = [Persist(tuple(changed))] if changed else []
        return effects + self._tell_master(Stored(body.revision))
