"""The master's sessions with its workers and backups.

A **session** is one ordered conversation of numbered envelopes between the master and a node.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from framework.protocol.messages import Peer
from framework.roles.election import HANGUP_S, SILENCE_S
from framework.roles.session import Session

PAUSE_S = 2.0  # So long between two checks means that this process was paused.
# For so long, a master or backup that vanished may only be cut off by the network. Then it is taken for dead.
CUT_OFF_S = 600.0


@dataclass(eq=False, slots=True)
class Follower:
    """A worker or backup that has a session with the master. It is lost if it is silent past `deadline`."""

    session: Session
    deadline: float
    # The figures in its last heartbeat, such as free memory and disk, for the status and the dashboard.
    gauges: dict[str, int] = field(default_factory=dict)
    revision: int = 0  # how much of the journal a backup has stored

    @property
    def peer(self) -> Peer:
        return self.session.peer


class Followers:
    """Holds the master's workers and backups, and knows which have gone silent."""

    def __init__(self, now: float, predecessor: str = "") -> None:
        self.workers: dict[str, Follower] = {}
        self.backups: dict[str, Follower] = {}
        self.changes = 0  # rises whenever a follower comes or goes
        self._last_sessions: dict[str, int] = {}
        self._vanished_at = {predecessor: now} if predecessor else {}
        self._checked_at = now

    def __iter__(self) -> Iterator[Follower]:
        yield from self.backups.values()
        yield from self.workers.values()

    def of_kind(self, peer: Peer) -> dict[str, Follower]:
        """Return the workers if the peer is one, and otherwise the backups."""
        return self.workers if peer.kind == "worker" else self.backups

    def last_session(self, peer: Peer) -> int:
        """Return the id of the peer's latest session, or 0 if it has had none."""
        return self._last_sessions.get(peer.id, 0)

    def add(self, session: Session, now: float) -> Follower:
        """Take in a node that has opened a session, in place of any earlier one of its own."""
        peer = session.peer
        self.changes += 1
        self._last_sessions[peer.id] = session.id
        self._vanished_at.pop(peer.id, None)
        follower = self.of_kind(peer)[peer.id] = Follower(session, now + SILENCE_S)
        return follower

    def remove(self, peer: Peer, now: float, *, left_cleanly: bool) -> None:
        """Forget a node that has left or is lost."""
        del self.of_kind(peer)[peer.id]
        self.changes += 1
        if peer.kind == "member" and not left_cleanly:
            self._vanished_at[peer.id] = now

    def network_may_be_split(self, now: float) -> bool:
        """Return whether a member has lately vanished, and so may be leading out of reach."""
        return any(now - vanished_at < CUT_OFF_S for vanished_at in self._vanished_at.values())

    def connection_closed(self, address: str, now: float) -> None:
        """Note that the connection to a node has closed, and give it only a moment to connect again."""
        for follower in self:
            if follower.peer.address == address:
                follower.deadline = min(follower.deadline, now + HANGUP_S)

    def overdue(self, now: float) -> list[Follower]:
        """Return the nodes that have been silent for too long."""
        if now - self._checked_at > PAUSE_S:
            # This process was paused and could not listen, so every follower gets its full time again.
            for follower in self:
                follower.deadline = now + SILENCE_S
        self._checked_at = now
        return [follower for follower in self if now > follower.deadline]
