"""The master's sessions with its workers and backups."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from framework.election import HANGUP_S, SILENCE_S
from framework.messages import Peer
from framework.roles.session import Session

PAUSE_S = 2.0


@dataclass(eq=False, slots=True)
class Follower:
    session: Session
    deadline: float
    gauges: dict[str, int] = field(default_factory=dict)
    revision: int = 0  # how much of the journal a backup has stored

    @property
    def peer(self) -> Peer:
        return self.session.peer


class Followers:
    def __init__(self, now: float) -> None:
        self.workers: dict[str, Follower] = {}
        self.backups: dict[str, Follower] = {}
        self._checked_at = now

    def __iter__(self) -> Iterator[Follower]:
        yield from self.backups.values()
        yield from self.workers.values()

    def like(self, peer: Peer) -> dict[str, Follower]:
        return self.workers if peer.kind == "worker" else self.backups

    def hung_up(self, address: str, now: float) -> None:
        for follower in self:
            if follower.peer.address == address:
                follower.deadline = min(follower.deadline, now + HANGUP_S)

    def overdue(self, now: float) -> list[Follower]:
        if now - self._checked_at > PAUSE_S:
            # This process was frozen: the silence was its own.
            for follower in self:
                follower.deadline = now + SILENCE_S
        self._checked_at = now
        return [follower for follower in self if now > follower.deadline]
