"""What every node does: take part in the election, and keep a session with the master."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from framework.election import Election
from framework.messages import (
    Answer,
    Ask,
    Body,
    Heartbeat,
    Leave,
    Letter,
    Peer,
    Rejoin,
    Roster,
    Stop,
)
from framework.roles.effects import Effect, Exit, Remember
from framework.roles.session import HEARTBEAT_S, Session
from framework.tracker import Log


class Member(ABC):
    def __init__(self, election: Election, first_session: int) -> None:
        """`first_session` must be higher than any session id that this node used before a restart."""
        self.election = election
        self.me = election.me
        self.gauges: dict[str, int] = {}
        self.session: Session | None = None
        self._next_session = first_session
        self._beat_at = 0.0
        self._remembered: Remember | None = None

    @abstractmethod
    def _opening(self) -> list[Body]:
        """The first letters of a session: a Join, and the node's whole state."""

    @abstractmethod
    def _obey(self, body: Body) -> list[Effect]: ...

    def receive(self, letter: Letter, now: float) -> list[Effect]:
        sends = []
        if letter.sender.kind != "client" or isinstance(letter.body, Ask):
            sends = self.election.receive(letter, now)
        effects = [*self._settle(now), *sends]
        # Staleness is judged here, once: nothing from an earlier epoch gets further.
        current = letter.epoch == self.election.epoch or letter.sender.kind == "client"
        if current and not isinstance(letter.body, Ask | Answer):
            effects += self._deliver(letter, now)
        return effects

    def tick(self, now: float) -> list[Effect]:
        sends = self.election.tick(now, self._followers())
        effects = [*self._settle(now), *sends]
        if self.session and now - self._beat_at >= HEARTBEAT_S:
            self._beat_at = now
            effects.append(self.session.send(Heartbeat(self.gauges)))
        return effects

    def hung_up(self, address: str, now: float) -> None:
        self.election.hung_up(address, now)

    def leave(self) -> list[Effect]:
        return self._tell_master(Leave())

    def _followers(self) -> Iterable[str]:
        return ()

    def _tell_master(self, body: Body) -> list[Effect]:
        return [self.session.send(body)] if self.session else []

    def _deliver(self, letter: Letter, now: float) -> list[Effect]:
        session, body = self.session, letter.body
        if letter.sender.kind == "client" and isinstance(body, Stop) and session is None:
            return [Log("stopping, as asked"), Exit()]
        if session is None or letter.sender.id != session.peer.id or letter.session != session.id:
            return []
        verdict = "gap" if isinstance(body, Rejoin) else session.admit(letter)
        if verdict != "next":
            return self._join(session.peer) if verdict == "gap" else []
        match body:
            case Roster():
                self.election.learn(body.addresses)
            case Leave():
                self.election.master_left(now)
            case Stop():
                return [Log("stopping, as asked"), Exit()]
            case _:
                return self._obey(body)
        return self._settle(now)

    def _settle(self, now: float) -> list[Effect]:
        """Bring the session in line with what the election now says."""
        election, effects = self.election, list[Effect]()
        known = self._remembered
        if not known or known.epoch != election.epoch or election.addresses.keys() != set(known.addresses):
            self._remembered = Remember(election.epoch, tuple(election.addresses))
            effects.append(self._remembered)
        master = None if election.leading else election.master
        if self.session and (master != self.session.peer or election.epoch != self.session.epoch):
            effects.append(Log(f"lost master {self.session.peer.id}"))
            self.session = None
        if master and not self.session:
            role = "worker" if self.me.kind == "worker" else "backup"
            where = f"{master.id} at {master.address}, epoch {election.epoch[0]}"
            effects += [Log(f"joined as a {role}: the master is {where}"), *self._join(master)]
        return effects

    def _join(self, master: Peer) -> list[Effect]:
        self._next_session += 1
        session = self.session = Session(self.me, master, self.election.epoch, self._next_session)
        return [session.send(body) for body in self._opening()]
