"""What every node does: take part in the election, and keep a session with the master.

A **session** is one ordered conversation of numbered envelopes with the master. If one of them is lost, the
node opens a new session, which starts from its whole state.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from framework.protocol import messages
from framework.protocol.messages import Body, Envelope, Peer
from framework.roles.effects import Effect, Exit, Remember
from framework.roles.election import Election
from framework.roles.session import HEARTBEAT_S, Session
from framework.tracker.events import Log

SESSIONS_APART = 1 << 20  # A restarted node skips this many session ids, which may still be in flight.


class NodeRole(ABC):
    """Runs a node's election and its session with the master. A subclass says what the session carries."""

    def __init__(self, election: Election, first_session: int, members: tuple[str, ...]) -> None:
        """Begin with no session. `first_session` should be above any id that was used before a restart."""
        self.election = election
        self.me = election.me
        self.members = members
        self.gauges: dict[str, int] = {}
        self.session: Session | None = None
        self._next_session = first_session
        self._beat_at = 0.0
        self._remembered: object = None

    @abstractmethod
    def _opening(self) -> list[Body]:
        """Return the first messages of a session: a Join, and the node's whole state."""

    @abstractmethod
    def _obey(self, body: Body) -> list[Effect]:
        """Act on a message from the master that is meant for this kind of node."""

    def receive(self, envelope: Envelope, now: float) -> list[Effect]:
        """Act on an envelope from anyone."""
        sends = []
        if envelope.sender.kind != "client" or isinstance(envelope.body, messages.LeaderRequest):
            sends = self.election.receive(envelope, now)
        effects = [*self._settle(now), *sends]
        # Staleness is judged here, once: nothing from an earlier epoch gets further.
        current = envelope.epoch == self.election.epoch or envelope.sender.kind == "client"
        if current and not isinstance(envelope.body, messages.LeaderRequest | messages.LeaderReply):
            effects += self._deliver(envelope, now)
        return effects if self.election.master else effects + self._elect(now)

    def tick(self, now: float) -> list[Effect]:
        """Let time pass for the election, and send a heartbeat if one is due."""
        effects = self._elect(now)
        if self.session and now - self._beat_at >= HEARTBEAT_S:
            self._beat_at = now
            effects.append(self.session.send(messages.Heartbeat(self.gauges)))
        return effects

    def hung_up(self, address: str, now: float, *, refused: bool) -> list[Effect]:
        """Act on a connection's closing. `refused` says that nothing listens there."""
        self.election.hung_up(address, now, refused=refused)
        return [] if self.election.master else self._elect(now)

    def _elect(self, now: float) -> list[Effect]:
        """Let the election ask or take the lead, and follow its outcome."""
        sends = self.election.tick(now, self._followers())
        return [*self._settle(now), *sends]

    def leave(self) -> list[Effect]:
        """Say that this node is stopping."""
        return self._tell_master(messages.Leave())

    def _followers(self) -> Iterable[str]:
        """Return the addresses of the nodes that follow this one."""
        return ()

    def _tell_master(self, body: Body) -> list[Effect]:
        """Send a message in the session. With no session it goes unsaid."""
        return [self.session.send(body)] if self.session else []

    def _deliver(self, envelope: Envelope, now: float) -> list[Effect]:
        """Act on an envelope that is not the election's, if it is the next of the session."""
        session, body = self.session, envelope.body
        # A node that has a master stops only when that master says so.
        if envelope.sender.kind == "client" and isinstance(body, messages.Stop) and session is None:
            return [Log("stopping, as asked"), Exit()]
        if session is None or envelope.sender.id != session.peer.id or envelope.session != session.id:
            return []
        if isinstance(body, messages.Rejoin):
            # Session ids come from the clock, which may have been set back since an earlier process ran.
            self._next_session = max(self._next_session, body.last_session + SESSIONS_APART)
            return self._join(session.peer)
        verdict = session.admit(envelope)
        if verdict == "gap":
            return self._join(session.peer)
        if verdict == "stale":
            return []
        match body:
            case messages.Roster():
                self.election.learn(body.addresses)
                self.election.roster, self.members = body.addresses, body.members
            case messages.Leave():
                self.election.hung_up(session.peer.address, now, refused=True)
            case messages.Stop():
                return [Log("stopping, as asked"), Exit()]
            case _:
                return self._obey(body)
        return self._settle(now)

    def _settle(self, now: float) -> list[Effect]:
        """Bring the session in line with what the election now says."""
        election, effects = self.election, list[Effect]()
        remember = Remember(election.epoch, tuple(election.addresses), self.members)
        gist = remember.epoch, set(remember.addresses), remember.members  # A mere reordering is not saved.
        if gist != self._remembered:
            self._remembered = gist
            effects.append(remember)
        master = None if election.leading else election.master
        if self.session and (master != self.session.peer or election.epoch != self.session.epoch):
            effects.append(Log(f"lost master {self.session.peer.id}", "WARNING"))
            self.session = None
        if master and not self.session:
            role = "worker" if self.me.kind == "worker" else "backup"
            where = f"{master.id} at {master.address}, epoch {election.epoch[0]}"
            effects += [Log(f"joined as a {role}: the master is {where}"), *self._join(master)]
        return effects

    def _join(self, master: Peer) -> list[Effect]:
        """Open a new session with the master."""
        self._next_session += 1
        session = self.session = Session(self.me, master, self.election.epoch, self._next_session)
        return [session.send(body) for body in self._opening()]
