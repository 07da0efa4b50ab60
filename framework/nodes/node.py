"""What all nodes share: a folder in the home, a listening socket, and the loop that drives a role.

A role is the node's pure state machine, from `framework.roles`. The node carries out its effects.
"""

import logging
import os
import signal
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack
from typing import ClassVar, Literal

from framework.errors import ClusterError
from framework.home.folders import Home
from framework.net.addresses import interface_towards, is_loopback, reachable_as, resolve
from framework.net.transport import Endpoint, HungUp, Refused
from framework.nodes.moving import belongs_elsewhere, try_to_move
from framework.protocol.messages import Envelope, Peer, Send
from framework.protocol.token import Token
from framework.roles.effects import Effect, Exit, Remember
from framework.roles.election import Election
from framework.roles.node import NodeRole
from framework.system import clock
from framework.tracker.events import Log

TICK_S = 0.1
LOOK_AROUND_S = 0.3
FIRST_WAITING_LOG_S = 2.0
WAITING_LOG_S = 30.0
FAREWELL_S = 0.3

_logger = logging.getLogger("framework")


class Node(ABC):
    """A process's part in a cluster. Calling it runs it until it is told to stop."""

    kind: ClassVar[Literal["member", "worker"]]
    role: NodeRole

    def __init__(self, *, bind: str | None = None, port: int | None = None, join: str | None = None) -> None:
        join = join or os.environ.get("MAPREDUCE_TOKEN")
        self.token = Token.parse(join) if join else None
        self.home = Home()
        self._bind = resolve(bind) if bind else None
        self._port = port
        self._stopping = False
        self.joined = threading.Event()  # set once it has found a master, or become one
        self._refusals: set[Refused] = set()
        self._rebind: str | None = None  # the interface on which to start afresh, if the node must move

    @abstractmethod
    def _open(self, me: Peer, addresses: list[str], cleanup: ExitStack) -> NodeRole:
        """Open what this kind of node needs, to be closed by `cleanup`, and return its role."""

    @abstractmethod
    def _carry_out(self, effect: Effect) -> None:
        """Carry out one of the effects that only this kind of node has."""

    @abstractmethod
    def _tick(self, now: float) -> None:
        """Do this kind of node's regular work."""

    def __call__(self) -> None:
        self.run()

    def run(self) -> None:
        """Run until stopped. The node starts afresh whenever it must move to another interface."""
        _log_to_stderr()
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, lambda *_: self.terminate())
            signal.signal(signal.SIGINT, lambda *_: self.interrupt())
        if self.token and belongs_elsewhere(self.home, self.token):
            self._move(self.token)
        while not self._stopping:
            with ExitStack() as cleanup:
                self._start(cleanup)
                self._loop()

    def stop(self) -> None:
        """Make `run` return soon. Any thread may call it, or a signal handler."""
        self._stopping = True

    def interrupt(self) -> None:
        """Leave at once, from a cluster that may go on. SIGINT does this."""
        self.stop()

    def terminate(self) -> None:
        """Leave, perhaps after handing over what the node holds. SIGTERM does this."""
        self.stop()

    def log(self, line: str, level: str = "INFO") -> None:
        """Log a line under the node's present role and its id."""
        name = "worker"
        if self.kind == "member":
            name = "master" if self.role.election.leading else "backup"
        _logger.log(getattr(logging, level), "%s %s  %s", name, self.role.me.id, line)

    def _move(self, token: Token) -> None:
        """Wait until a master accepts the token, and then give the home to that master's cluster."""
        where = ", ".join(token.addresses)
        _logger.warning(f"{self.home.path} is another cluster's home; waiting for a master at {where}")
        while not self._stopping and belongs_elsewhere(self.home, token):
            if aside := try_to_move(self.home, token):
                _logger.warning(f"the other cluster's secret, journal and stored files are now in {aside}")

    def _start(self, cleanup: ExitStack) -> None:
        """Claim a folder in the home, listen, and make the role."""
        self.secret = self.token.secret if self.token else self.home.ensure_secret()
        same_cluster = self.home.secret() == self.secret
        self.folder = self.home.claim(self.kind)
        cleanup.callback(self.folder.close)
        self.endpoint = Endpoint(self.secret)
        cleanup.callback(self.endpoint.close, FAREWELL_S)
        named = self.token.addresses if self.token else ()
        interface = self._bind or self._rebind or interface_towards(named or self.home.addresses())
        self._rebind = None
        state = self.folder.state
        state.address = f"{reachable_as(interface)}:{self._listen(interface)}"
        # This comes before looking for others, so that of two nodes that start together one sees the other.
        self.folder.save()
        addresses = [*(self._neighbours() if same_cluster else ()), *named]
        me = Peer(state.id, self.kind, state.address, socket.gethostname(), os.getpid())
        self.role = self._open(me, addresses, cleanup)

    def _neighbours(self) -> list[str]:
        """Return the addresses to ask in an election. A worker skips workers, which cannot lead."""
        if self.kind == "member":
            return list(self.home.addresses())
        known = (address for state in self.home.states("worker") for address in state.addresses)
        return [*known, *reversed(self.home.addresses("member"))]

    def _listen(self, interface: str) -> int:
        """Listen on the interface, and return the port."""
        if self._port is None and (last := self.folder.state.address):
            try:  # The same port as before keeps old tokens good.
                return self.endpoint.listen(interface, int(last.rpartition(":")[2]))
            except ClusterError:
                pass  # That port cannot be had, so a free one is chosen.
        return self.endpoint.listen(interface, self._port or 0)

    def _election(self, me: Peer, addresses: list[str], *, founder: bool = False) -> Election:
        return Election(me, self.folder.state.epoch, addresses, clock.now(), founder=founder)

    def _loop(self) -> None:
        """Pass arrivals and ticks to the role, until the node stops or must move."""
        tick_at = look_at = clock.now()
        complain_at = clock.now() + FIRST_WAITING_LOG_S
        while not self._stopping and not self._rebind:
            for arrival in self.endpoint.poll(tick_at - clock.now()):
                match arrival:
                    case _ if self._stopping:  # Its master may have gone too, and it must not take over.
                        break
                    case Envelope():
                        self._receive(arrival)
                    case HungUp():
                        self.apply(self.role.hung_up(arrival.address, clock.now(), refused=arrival.refused))
                    case Refused():
                        self._refused(arrival)
            now = clock.now()
            if now < tick_at or self._stopping:
                continue
            tick_at = now + TICK_S
            election = self.role.election
            if election.master:
                complain_at = now + FIRST_WAITING_LOG_S
                self._found(election.master)
            elif now > look_at:
                look_at = now + LOOK_AROUND_S
                self._look_around()
            if now > complain_at:
                complain_at = now + WAITING_LOG_S
                self._say_waiting()
            self.apply(self.role.tick(now))
            self._tick(now)
        self._leave()

    def _leave(self) -> None:
        self.apply([*self.role.leave(), Log("stopped")])

    def _look_around(self) -> None:
        """Look for nodes that have started in this home, and for a route to the token's."""
        election = self.role.election
        if self.home.secret() == self.secret:
            known = self.home.addresses() if self.kind == "member" else self.home.addresses("member")[::-1]
            election.learn(address for address in known if address not in election.addresses)
        if self.token:
            self._face(self.token.addresses)

    def _say_waiting(self) -> None:
        if self.token:
            where = ", ".join(self.token.addresses)
            self.log(
                f"waiting for a master at {where}, which must be able to reach {self.role.me.address}",
                "WARNING",
            )
        else:
            self.log("waiting for a master; start one with `make master` or `mapreduce master`", "WARNING")

    def _found(self, master: Peer) -> None:
        """Note that the node has a master."""
        if not self.joined.is_set() and self.home.secret() != self.secret:
            self.home.set_secret(self.secret)  # A master has accepted the token, so it is worth keeping.
        self.joined.set()
        self._face([master.address])

    def _face(self, addresses: Iterable[str]) -> None:
        """Move from loopback to the interface that reaches these addresses, once there is one."""
        if not self._bind and is_loopback(self.role.me.address):
            interface = interface_towards(address for address in addresses if not is_loopback(address))
            self._rebind = None if is_loopback(interface) else interface

    def _refused(self, refusal: Refused) -> None:
        """Deal with a node that will not talk to this one. If the token names it, that is an error."""
        if self.token and not self.joined.is_set() and refusal.address in self.token.addresses:
            raise ClusterError(f"Cannot join {refusal.address}: {refusal.reason}.")
        self.apply(self.role.hung_up(refusal.address, clock.now(), refused=True))
        if not self.role.election.master and refusal not in self._refusals:
            self._refusals.add(refusal)
            self.log(f"cannot join {refusal.address}: {refusal.reason}", "WARNING")

    def _receive(self, envelope: Envelope) -> None:
        self.apply(self.role.receive(envelope, clock.now()))

    def apply(self, effects: Iterable[Effect]) -> None:
        """Carry out a role's effects, in order."""
        for effect in effects:
            match effect:
                case Send():
                    self.endpoint.send(effect)
                case Log():
                    self.log(effect.line, effect.level)
                case Remember():
                    state = self.folder.state
                    state.epoch, state.addresses, state.members = (
                        effect.epoch,
                        effect.addresses,
                        effect.members,
                    )
                    self.folder.save()
                case Exit():
                    self.stop()
                case _:
                    self._carry_out(effect)


def _log_to_stderr() -> None:
    """Send the nodes' log to stderr, unless the program that runs them has set logging up itself."""
    if not _logger.hasHandlers():
        _logger.addHandler(handler := logging.StreamHandler())
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        _logger.setLevel(logging.INFO)
