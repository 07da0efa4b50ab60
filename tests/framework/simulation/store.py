"""The store's clients and disks in the simulation. A blob's name stands for its content."""

from dataclasses import dataclass, field
from itertools import count

from framework.protocol.messages import NO_EPOCH, Envelope, Peer, Send, ServiceReply, ServiceRequest
from framework.protocol.store_messages import (
    SERVICE,
    Abandon,
    Change,
    CheckIn,
    Commands,
    Done,
    Edit,
    Entry,
    Find,
    GetUsage,
    Holder,
    Later,
    decode_reply,
    encode,
)
from framework.roles.metadata.placement import choose

PATHS = ("/a", "/b", "/c")
CHECK_IN_S = 1.0
DRAINING_S = 0.1
COPY_S = 0.05  # for one blob
RETRY_S = 0.3
PATIENCE_S = 12.0
NEVER = float("inf")


@dataclass(eq=False)
class Command:
    """One request, as its client saw it. One that was never answered may take effect at any later time."""

    kind: str  # read, store, move or remove
    source: str | None  # the path that is read, or that must have `blob` and loses it
    target: str | None  # the path that gets `blob`
    blob: str | None
    began_at: float
    ended_at: float = NEVER
    outcome: str = "unknown"  # or done, or refused
    replaced: set = field(default_factory=set)  # what the masters that got it had at its target


class DataNode:
    """Stands in for a worker's share of the store. The blobs are the host's, and outlast this process."""

    def __init__(self, host):
        self.host, self.world = host, host.world
        self.holder = Holder(host.name, host.name, host.name, "/store")
        self.vouched_for = set()  # While it drains: the blobs that a master has said others have too.
        self._checked_in_at, self._pause_s = -NEVER, CHECK_IN_S
        self._awaited = self._run = self._report = None
        self._copying = False

    def wake(self):
        if not self._awaited:
            self._pause_s = 0

    def tick(self, role):
        if not role.session or self.world.now - self._checked_in_at < self._pause_s:
            return []
        if self._awaited or not self._run:
            self._run, self._numbers, self._told = str(next(self.world.ids)), count(), set()
        blobs, told = self.host.blobs, self._told
        self._report = CheckIn(
            self.holder,
            1 << 40,
            self._run,
            next(self._numbers),
            added=tuple(sorted(blobs - told)),
            removed=tuple(sorted(told - blobs)),
            copying=self._copying,
            draining=role.draining,
            waits_for_a_worker=True,
        )
        self._checked_in_at, self._awaited, self._told = self.world.now, next(self.world.ids), set(blobs)
        self._pause_s = CHECK_IN_S
        sender = Peer(self.host.name, "client", self.host.name)
        envelope = Envelope(
            sender, NO_EPOCH, ServiceRequest(SERVICE, encode(self._report)), number=self._awaited
        )
        return [Send(role.session.peer.address, envelope)]

    def receive(self, envelope):
        commands = decode_reply(envelope.body.payload)
        if envelope.number == self._awaited and isinstance(commands, Commands) and not commands.start_again:
            self._awaited = None
            if self._report.draining:
                self.vouched_for = set() if commands.last_copies else set(self._told)
            if self._report.draining:
                self._pause_s = DRAINING_S
            self._told = (self._told | set(commands.confirm)) - set(commands.delete)
            for blob in self.host.blobs.intersection(commands.delete):
                self.host.blobs.remove(blob)
            if commands.delete:
                self.world.note(self.host.name, f"deletes {' '.join(commands.delete)}")
            if commands.copy:
                self._copying = True
                self.world.after(COPY_S, self._copy, commands.copy)
        return []

    def _copy(self, orders):
        """Carries out the first order, and leaves the others for later."""
        if not self.host.role or self.host.data_node is not self:
            return
        blob, sources = orders[0].entry.blob, [self.world.hosts[each.id] for each in orders[0].sources]
        if not self.host.frozen and any(
            blob in each.blobs and each.serves(self.host.name) for each in sources
        ):
            self.host.blobs.add(blob)
        if orders[1:]:
            self.world.after(COPY_S, self._copy, orders[1:])
        else:
            self._copying, self._pause_s = False, DRAINING_S


class StoreClient:
    """Runs one command after another. Each is a generator that yields requests and gets their replies."""

    def __init__(self, world, name):
        self.world, self.name, self.me = world, name, Peer(name, "client", name)
        self.busy = False
        self._member = world.members[0]
        self._awaited = None

    def run(self, command):
        self.busy, self._command = True, command
        self._resume(None)

    def complete(self, command):
        """Returns the last request of the command, as it ended."""
        self.run(command)
        assert self.world.run(3 * PATIENCE_S, lambda: not self.busy)
        return self.world.history[-1]

    def keep_busy(self, until):
        def commands():
            random = self.world.random
            while self.world.now < until:
                source, target = random.sample(PATHS, 2)
                yield from random.choice(
                    [self.store(target), self.store(target), self.move(source, target), self.move(source)]
                )
                yield random.uniform(0, 1.5)

        self.run(commands())

    def read(self, path):
        command = self._begin("read", path, None, None)
        if found := (yield Find(path)):
            command.blob = found.files[0].entry.blob if found.files else None
            self._end(command, "done")
        return command.blob

    def store(self, path):
        change = f"c{next(self.world.ids)}"
        blob, usage = f"{change}-0", (yield GetUsage(change))
        chosen = choose(blob, 1, usage.spaces, usage.settings.copies) if usage else ()
        holders = tuple(holder.id for holder in chosen if self.world.hosts[holder.id].serves(self.name))
        for holder in holders:
            self.world.hosts[holder].blobs.add(blob)
        edit = Edit(path, Entry(blob, 1), holders=holders)
        if not (holders and (yield from self._change(change, "store", None, path, blob, edit))):
            yield Abandon(change)

    def move(self, source, target=None):
        """With no target, it removes."""
        if blob := (yield from self.read(source)):
            edits = [*[Edit(target, Entry(blob, 1))] * bool(target), Edit(source, None, blob)]
            change, kind = f"c{next(self.world.ids)}", "move" if target else "remove"
            yield from self._change(change, kind, source, target, blob, *edits)

    def _change(self, change, kind, source, target, blob, *edits):
        command = self.world.changes[change] = self._begin(kind, source, target, blob)
        if reply := (yield Change(change, edits)):
            self._end(command, "done" if isinstance(reply, Done) else "refused")
        return command.outcome == "done"

    def _begin(self, *what):
        self.world.history.append(Command(*what, self.world.now))
        return self.world.history[-1]

    def _end(self, command, outcome):
        command.ended_at, command.outcome = self.world.now, outcome
        what = " ".join(filter(None, (command.kind, command.source, command.target, command.blob)))
        self.world.note(self.name, f"{what}, begun at {command.began_at:.2f}: {outcome}")

    def _resume(self, reply):
        self._awaited = None
        try:
            step = self._command.send(reply)
        except StopIteration:
            self.busy = False
            return
        if isinstance(step, float):
            self.world.after(step, self._resume, None)
        else:
            self._awaited = next(self.world.ids)
            envelope = Envelope(
                self.me, NO_EPOCH, ServiceRequest(SERVICE, encode(step)), number=self._awaited
            )
            self._send(envelope, self.world.now + PATIENCE_S)

    def _send(self, envelope, deadline):
        self.world.send(self.name, Send(self._member.name, envelope))
        self.world.after(RETRY_S, self._retry, envelope, deadline)

    def _retry(self, envelope, deadline):
        if envelope.number == self._awaited:
            self._member = self.world.random.choice(self.world.members)
            self._send(envelope, deadline) if self.world.now < deadline else self._resume(None)

    def receive(self, envelope):
        if envelope.number == self._awaited and isinstance(envelope.body, ServiceReply):
            reply = decode_reply(envelope.body.payload)
            if not isinstance(reply, Later):
                self._resume(reply)
