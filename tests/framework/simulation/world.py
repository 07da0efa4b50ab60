"""The real roles on a fake clock, network and disk. One seed decides everything."""

import heapq
import random
from itertools import count

from msgspec.msgpack import decode

from framework.journal.records import Journal
from framework.protocol.messages import (
    NO_EPOCH,
    Cancel,
    CheckInNow,
    Envelope,
    Join,
    Peer,
    Reply,
    Send,
    ServiceReply,
    ServiceRequest,
    Submit,
)
from framework.protocol.store_messages import Change, MasterRequest
from framework.roles.effects import Execute, Exit, Persist, Remember
from framework.roles.election import Election
from framework.roles.member import MemberRole
from framework.roles.worker import WorkerRole
from framework.tracker.events import Log
from tests.framework.simulation.store import DataNode, StoreClient
from tests.framework.simulation.tasks import FakeExecutor, Ledger

TICK_S = 0.2
GRACE_S = 8
FOUNDER = "k0"


class World:
    def __init__(self, seed, members, workers):
        self.random = random.Random(seed)
        self.now = 0.0
        self.loss = self.duplication = self.delay = self.task_crashes = self.damage = 0.0  # chances
        self.cuts = set()  # (sender, receiver)
        self.ledger = Ledger()
        self.leaders = {}  # for each epoch number and id: the process that led it
        self.history, self.changes = [], {}  # the store's commands, and those that change it by their ids
        self.rolled_back = False
        self.workers_return = True  # after a drain
        self.story, self.ids = [], count(1)
        self._agenda, self._order, self._arrivals, self.envelopes = [], count(), {}, 0
        self.task_s = (0.2, 1.2)
        self.members = [Host(self, f"k{number}", "member") for number in range(members)]
        self.workers = [Host(self, f"w{number}", "worker") for number in range(workers)]
        self.client = Client(self)
        self.store_clients = [StoreClient(self, name) for name in ("s0", "s1")]
        self.clients = {client.me.id: client for client in (self.client, *self.store_clients)}
        self.hosts = {host.name: host for host in self.members + self.workers}
        for host in self.hosts.values():
            host.start()

    def after(self, delay_s, action, *args):
        heapq.heappush(self._agenda, (self.now + delay_s, next(self._order), action, args))

    def run(self, seconds, until=lambda: False):
        """True if `until`, which is asked once a tick, came to hold."""
        end = self.now + seconds
        while self.now < end and not until():
            pause = min(end, self.now + TICK_S)
            while self._agenda and self._agenda[0][0] <= pause:
                self.now, _, action, args = heapq.heappop(self._agenda)
                action(*args)
            self.now = pause
        return until()

    def note(self, who, line):
        self.story.append(f"{self.now:7.2f} {who}  {line}")

    def chance(self, probability):
        return probability and self.random.random() < probability

    def reaches(self, sender, receiver):
        return (sender, receiver) not in self.cuts

    def send(self, sender, send):
        link = sender, send.address
        self.envelopes += 1
        assert self.envelopes < 100 * max(4, len(self.hosts)) * (self.now + 1), "a storm of envelopes"
        if not self.reaches(*link) or self.chance(self.loss):
            return
        arrival = self._arrivals[link] = max(
            self._arrivals.get(link, 0) + 1e-6, self.now + self.random.uniform(0.001, 0.02)
        )
        for _ in range(2 if self.chance(self.duplication) else 1):
            late_s = self.random.expovariate(0.5) if self.chance(self.delay) else 0
            self.after(arrival - self.now + late_s, self._arrive, sender, send)

    def _arrive(self, sender, send):
        if send.address in self.clients:
            self.clients[send.address].receive(send.envelope)
        elif (host := self.hosts[send.address]).role:
            host.do(lambda role: host.receive(send.envelope))
        elif host.powered and sender in self.hosts:
            self.hosts[sender].hears_hang_up(host)

    def masters(self):
        return [host for host in self.members if host.role and host.role.master]

    def stored(self):
        """The blob at each of the master's paths, and all the blobs on the workers' disks."""
        (master,) = self.masters()
        names = {f"/{name}": node.entry.blob for name, node in master.names().root.children.items()}
        return names, {blob for worker in self.workers for blob in worker.blobs}

    def settled(self):
        """There is one master, and it and every live node agree on that."""
        live = [host for host in self.hosts.values() if host.role]
        if len(masters := self.masters()) != 1:
            return False
        master = masters[0].role
        followers = {follower.peer for follower in master.master.followers}
        return followers == {host.role.me for host in live} - {master.me} and all(
            host.role.election.master == master.me for host in live
        )


class Host:
    """Stands in for a Node. Its name is its id and its address."""

    def __init__(self, world, name, kind):
        self.world, self.name, self.kind = world, name, kind
        self.slots = world.random.randint(1, 2)
        self.remembered = Remember(NO_EPOCH, (), ())
        self.disk, self.old_disk, self.blobs = {}, {}, set()
        self.given_up = set()  # the blobs that it left behind at the end of a drain, as safe
        self.skew_s = 1e7  # of its clock
        self.sick = False  # a worker whose scratch is full
        self.role = self.executor = None
        self.powered = True
        self._backlog = None  # what happened while it was frozen
        self._pids = count(1)

    @property
    def frozen(self):
        return self._backlog is not None

    @property
    def now(self):
        return self.world.now + self.skew_s

    def serves(self, other):
        """Whether a blob or a block can pass between them."""
        reaches = self.world.reaches
        return self.role and not self.frozen and reaches(self.name, other) and reaches(other, self.name)

    def receive(self, envelope):
        if isinstance(envelope.body, ServiceReply):
            return self.data_node.receive(envelope)
        if isinstance(envelope.body, Join):
            self.world.ledger.note_join(envelope.epoch, envelope.body)
        if isinstance(envelope.body, CheckInNow):
            self.data_node.wake()
        if isinstance(envelope.body, ServiceRequest):
            self._note_what_is_replaced(decode(envelope.body.payload, type=MasterRequest))
        return self.role.receive(envelope, self.now)

    def _note_what_is_replaced(self, request):
        if isinstance(request, Change) and self.role.master:
            command = self.world.changes[request.id]
            if entry := command.target and self.names().get(command.target):
                command.replaced.add(entry.blob)

    def names(self):
        return self.role.master.store.catalogue.names

    def start(self):
        if self.role:
            return
        world, me = self.world, Peer(self.name, self.kind, self.name, pid=next(self._pids))
        addresses = [*self.remembered.addresses, FOUNDER]
        election = Election(me, self.remembered.epoch, addresses, self.now, founder=self.name == FOUNDER)
        first_session, members = int(self.now * 1e9), self.remembered.members
        if self.kind == "member":
            self.role = MemberRole(election, first_session, members, Journal(self.disk.values()))
        else:
            self.role, self.executor = (
                WorkerRole(election, first_session, members, self.slots),
                FakeExecutor(self),
            )
            self.data_node, self.given_up = DataNode(self), set()
        self.powered = True
        world.note(self.name, "STARTS")
        world.after(world.random.uniform(0, TICK_S), self._tick, self.role)

    def kill(self, *, powered=True):
        """Without power, not even its connections close."""
        self.world.note(self.name, "IS KILLED" if powered else "LOSES POWER")
        self.role = self.executor = self._backlog = None
        self.powered = powered
        for other in self.world.hosts.values() if powered else ():
            self.world.after(0.03, other.hears_hang_up, self)

    def terminate(self):
        if self.role and not self.frozen:
            self.do(lambda role: role.leave())
            self.kill()

    def drain(self):
        if self.role and not self.frozen and not self.role.draining:
            self.do(lambda role: role.drain())
            self.data_node.wake()
            self.world.after(GRACE_S, self._end_drain, self.role)

    def _end_drain(self, role):
        if role is self.role and self.frozen:
            self.world.after(TICK_S, self._end_drain, role)
        elif role is self.role:
            self._check_handed_over()
            self.terminate()
            if self.world.workers_return:
                self.world.after(self.world.random.uniform(0.1, 3), self.start)

    def _check_handed_over(self):
        """A worker that leaves with no complaint may have its disk thrown away, so others need its files."""
        self.given_up = self.data_node.vouched_for
        kept = {blob for worker in self.world.workers for blob in worker.blobs - worker.given_up}
        named = [set(master.names().blobs) for master in self.world.masters()]
        lost = self.given_up.intersection(*named) - kept if named else set()
        assert not lost, f"{self.name} left with the last copy of {min(lost)}, and did not say so"

    def roll_back(self):
        """Its journal is lost or restored from an old copy, but is not the only one with any record."""
        others = [member.disk for member in self.world.members if member is not self]
        if all(any(not record.beats(disk.get(key)) for disk in others) for key, record in self.disk.items()):
            self.kill()
            self.disk = self.world.random.choice([{}, self.old_disk]).copy()
            self.world.note(self.name, "GETS AN OLD JOURNAL")
            self.world.rolled_back = True

    def freeze(self):
        if self.role and not self.frozen:
            self.world.note(self.name, "FREEZES")
            self._backlog = []

    def thaw(self):
        if self.frozen:
            self.world.note(self.name, "THAWS")
            backlog, self._backlog = self._backlog, None
            for step in backlog:
                self.do(step)

    def hears_hang_up(self, other):
        if self.world.reaches(other.name, self.name):
            self.do(lambda role: role.hung_up(other.name, self.now, refused=not other.role))

    def do(self, step):
        """`step` takes the role and returns effects."""
        if self.frozen:
            self._backlog.append(step)
        elif self.role:
            for effect in step(self.role):
                self._carry_out(effect)

    def _tick(self, role):
        if role is self.role:
            self.world.after(TICK_S, self._tick, role)
            if not self.frozen:
                self.do(lambda role: role.tick(self.now))
                self.do(lambda role: self.data_node.tick(role) if self.executor else [])
            if role.election.leading:
                leader = self.world.leaders.setdefault(role.election.epoch, role.me)
                assert leader == role.me, "two processes led one epoch"

    def _carry_out(self, effect):
        match effect:
            case Send():
                if isinstance(effect.envelope.body, Reply):
                    self._check_stored(self.world.client.requests[effect.envelope.number])
                self.world.ledger.check_sent(effect)
                self.world.send(self.name, effect)
            case Persist():
                self.disk |= {record.key: record for record in effect.records}
            case Remember():
                assert effect.epoch >= self.remembered.epoch, "a node went back to an earlier epoch"
                self.remembered = effect
            case Execute():
                self.executor.execute(effect.order)
            case Exit():
                self.world.after(0, self._end_drain, self.role)
            case Log():
                self.world.note(self.name, effect.line)

    def _check_stored(self, request):
        if isinstance(request, Submit) and not self.world.rolled_back:
            # But for one whose Join, in this very step, ended the wait for its last process.
            backups = [id_ for id_, f in self.role.master.followers.backups.items() if f.session.received > 1]
            for name in (self.name, *backups):
                stored = Journal(self.world.hosts[name].disk.values()).state(request.plan.job)
                assert stored, f"a job was acknowledged before {name} had stored it"


class Client:
    """Repeats each request, to any member, until one replies."""

    def __init__(self, world):
        self.world, self.me = world, Peer("client", "client", "client")
        self.requests, self.replied = [], set()

    def request(self, body):
        self.requests.append(body)
        self._repeat(len(self.requests) - 1)

    def receive(self, envelope):
        if isinstance(envelope.body, Reply):
            self.replied.add(envelope.number)

    def cancelled(self):
        return {request.job for request in self.requests if isinstance(request, Cancel)}

    def _repeat(self, number):
        if number not in self.replied:
            envelope = Envelope(self.me, NO_EPOCH, self.requests[number], number=number)
            self.world.send("client", Send(self.world.random.choice(self.world.members).name, envelope))
            self.world.after(0.3, self._repeat, number)
