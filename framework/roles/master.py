"""The master: keeps the sessions with workers and backups, and passes each request to its service.

A **session** is one ordered conversation of numbered envelopes with a worker or backup, which is then a
**follower**. The **roster** tells the followers who the members are, and whom to ask in an election. The
services are those for jobs, for status and for the store.
"""

from collections.abc import Iterable
from itertools import islice

from framework.journal.records import JOB, Journal, Record, hearsay, plan_record
from framework.plan import Failure, TaskResult
from framework.protocol import messages
from framework.protocol.messages import Body, Envelope, Send
from framework.protocol.orders import Printed, Progress
from framework.roles.effects import Effect, Exit
from framework.roles.election import SILENCE_S, Election
from framework.roles.followers import Follower, Followers
from framework.roles.jobs import JobService
from framework.roles.replication import Replication
from framework.roles.session import HEARTBEAT_S, Session
from framework.roles.status import StatusService
from framework.roles.store import StoreService, is_for_store
from framework.tracker import events
from framework.tracker.events import Log
from framework.tracker.tracker import JobsTracker

WORKERS = "workers"  # the record that tells the next master whom to expect, each as ID@ADDRESS
MISSING = "missing"  # the record of the workers that were lost a moment ago
TAKEOVERS = "takeovers"  # the record of when the last few masters began
RECORDED_TAKEOVERS = 20
ROSTER_WORKERS = 16  # the most workers that the roster lists, as nodes to ask in an election


class MasterRole:
    """What a member does while it leads. It lasts for one epoch."""

    def __init__(self, election: Election, journal: Journal, now: float) -> None:
        self.me, self.epoch = election.me, election.epoch
        self.journal = journal
        self.followers = Followers(now, election.predecessor if election.predecessor != self.me.id else "")
        self.replication = Replication(self.epoch, journal, self.followers.backups)
        last_workers = [word.partition("@") for word in journal.words(WORKERS)]
        expected = [id_ for id_, _, address in last_workers if address not in election.refused]
        attempt_prefix = f"{self.epoch[0]}.{self.me.id}"
        self.tracker = JobsTracker(attempt_prefix, now, expected, election.heard_from, spares=True)
        self.tracker.recovery.miss([*(id_ for id_, _, _ in last_workers), *journal.words(MISSING)], now)
        awaited = [*expected, *sorted(election.heard_from)]
        self.store = StoreService(self.me, self.replication, self.followers, awaited, now)
        takeovers = [*map(float, journal.words(TAKEOVERS)), now][-RECORDED_TAKEOVERS:]
        self.status = StatusService(self.me, self.epoch, self.tracker, journal, self.followers, self.store)
        self._jobs = JobService(
            self.tracker, journal, self.replication, self.followers, self.status, takeovers
        )
        self._election = election
        self._beat_at = now
        self._roster = messages.Roster((), ())

    def resume(self, members: Iterable[str], now: float) -> list[Effect]:
        """Record the takeover, and take up the jobs in the journal.

        `members` are those that this node remembers, even if its journal was lost.
        """
        record = Record(TAKEOVERS, (self.epoch[0], 0), " ".join(map(str, self._jobs.takeovers)).encode())
        # A member that is only remembered gets a record of the lowest rank, which any real one beats.
        known = hearsay([*members, self._election.predecessor])
        effects = self.replication.write([record, *known, *self._admissions()])
        effects += self._jobs.track_journal(list(self.journal.under(JOB)), now)
        return effects + self.store.advance(now)

    def receive(self, envelope: Envelope, now: float) -> list[Effect]:
        """Act on an envelope of this epoch, or from a client."""
        if is_for_store(envelope):
            effects = self.store.receive(envelope, now)
        elif envelope.sender.kind == "client":
            return self._serve(envelope, now)
        else:
            effects = self._converse(envelope, now)
        return effects + self.store.advance(now)

    def _converse(self, envelope: Envelope, now: float) -> list[Effect]:
        """Act on an envelope from a worker or backup, or ask it to join again if some were missed."""
        last_session = self.followers.last_session(envelope.sender)
        # A late copy of a Join must not open its session a second time.
        if isinstance(envelope.body, messages.Join) and envelope.session > last_session:
            return self._admit(envelope, envelope.body, now)
        follower = self.followers.of_kind(envelope.sender).get(envelope.sender.id)
        if follower and envelope.session >= follower.session.id:
            follower.deadline = now + SILENCE_S
            # An envelope of a later session shows that its Join was lost, which is a gap too.
            verdict = follower.session.admit(envelope) if envelope.session == follower.session.id else "gap"
            if verdict == "next":
                return self._hear(follower, envelope.body, now)
            if verdict == "stale":
                return []
        rejoin = Envelope(self.me, self.epoch, messages.Rejoin(last_session), envelope.session)
        return [Send(envelope.sender.address, rejoin)]

    def tick(self, now: float) -> list[Effect]:
        """Dismiss silent nodes, send heartbeats, and let each service do its regular work."""
        effects: list[Effect] = []
        for follower in self.followers.overdue(now):
            effects += self._dismiss(follower, now, left_cleanly=False)
        if now - self._beat_at >= HEARTBEAT_S:
            self._beat_at = now
            effects += self._publish_workers() + self._publish_roster()
            effects += self._broadcast(messages.Heartbeat())
        effects += self._jobs.track(events.Tick(self.followers.network_may_be_split(now)), now)
        return [*effects, *self.store.tick(now), *self._release_drained(), *self.status.tick(now)]

    def _release_drained(self) -> list[Effect]:
        """Tell each worker that is draining (about to leave) to stop once others have all that it holds."""
        workers = self.tracker.workers
        draining = [id_ for id_, worker in workers.items() if worker.draining]
        alone = len(draining) == len(workers) and not self.tracker.expects_workers
        copies = self.store.catalogue.copies
        if alone:
            done = [id_ for id_ in draining if copies.may_leave_alone(id_)]
        else:
            done = [id_ for id_ in draining if self.tracker.is_drained(id_) and copies.handed_over(id_)]
            for id_ in done:
                copies.release(id_)
        return [self.followers.workers[id_].session.send(messages.Stop()) for id_ in done]

    def leave(self) -> list[Effect]:
        """Tell every node that this master is stopping."""
        return self._broadcast(messages.Leave())

    def _serve(self, envelope: Envelope, now: float) -> list[Effect]:
        """Answer a client's request."""

        def acknowledge() -> list[Effect]:
            return [self.status.reply(envelope, messages.Reply())]

        match envelope.body:
            case messages.Submit(plan=plan):
                record = plan_record(plan)
                effects = self.replication.write([record], acknowledge)
                if self.journal.records[record.key] is record:  # Otherwise the client has sent it twice.
                    effects += self._jobs.track(events.JobSubmitted(plan), now)
                return effects
            case messages.Cancel(job=job):
                effects = self._jobs.track(events.CancelRequested(job), now)
                # The empty write holds the reply back until the backups have all that was written so far.
                return effects + self.replication.write([], acknowledge)
            case messages.Watch() as watch:
                return [*self.status.watch(envelope, watch, now)]
            case messages.GetStatus(jobs=jobs):
                return [self.status.reply(envelope, messages.Reply(cluster=self.status.cluster(jobs=jobs)))]
            case messages.Stop():
                return [*self._broadcast(messages.Stop()), *acknowledge(), Log("stopping, as asked"), Exit()]
        return []

    def _admit(self, envelope: Envelope, join: messages.Join, now: float) -> list[Effect]:
        """Open a session with a node that has joined, and pass on what it holds."""
        peer, effects = envelope.sender, list[Effect]()
        known = self.followers.of_kind(peer).get(peer.id)
        if known and known.peer != peer:  # The node restarted before its silence was noticed.
            effects, known = self._dismiss(known, now, left_cleanly=False), None
        follower = self.followers.add(Session(self.me, peer, self.epoch, envelope.session, received=1), now)
        if peer.kind != "worker":
            # Confirming a write also confirms all earlier ones, so a backup must get the journal first.
            effects += self.replication.catch_up(follower)
        effects += self.replication.write([*hearsay(join.members), *self._admissions()])
        if not known:
            what = (
                f"worker {peer.id} with {join.slots} slots" if peer.kind == "worker" else f"backup {peer.id}"
            )
            effects += [Log(f"{what} joined from {peer.address}"), *self._publish_workers()]
        # A roster that has not changed is not broadcast, but this node still needs it.
        effects += self._publish_roster() or [follower.session.send(self._roster)]
        if peer.kind != "worker":
            return effects
        event = events.WorkerJoined(
            peer.id,
            peer.address,
            join.slots,
            jobs=join.jobs,
            running=join.running,
            finished=join.finished,
            freed=join.freed,
            draining=join.draining,
            resources=join.resources,
        )
        return effects + self._jobs.track(event, now)

    def _dismiss(self, follower: Follower, now: float, *, left_cleanly: bool) -> list[Effect]:
        """End the session with a node that has left or is lost."""
        peer = follower.peer
        self.followers.remove(peer, now, left_cleanly=left_cleanly)
        what = "worker" if peer.kind == "worker" else "backup"
        return [
            Log(f"{what} {peer.id} left") if left_cleanly else Log(f"{what} {peer.id} was lost", "WARNING"),
            *self._jobs.track(events.WorkerLost(peer.id, left_cleanly), now),
            *self._publish_workers(),
            *self._publish_roster(),
            *self.replication.acknowledge(),
        ]

    def _admissions(self) -> list[Record]:
        """Return the records that list this node and its backups as members."""
        holders = (self.me, *(backup.peer for backup in self.followers.backups.values()))
        return [self.journal.admitting(peer.id, peer.host) for peer in holders]

    def _publish_workers(self) -> list[Effect]:
        """Write down which workers are here and which are missing, for the next master."""
        present = [f"{id_}@{worker.peer.address}" for id_, worker in self.followers.workers.items()]
        return self.replication.write(
            Record(key, (self.epoch[0], self.replication.revision), " ".join(words).encode())
            for key, words in ((WORKERS, present), (MISSING, list(self.tracker.recovery.missing)))
            if words != self.journal.words(key)
        )

    def _publish_roster(self) -> list[Effect]:
        """Tell every node who the members are and whom to ask in an election, if that has changed."""
        listed = [*islice(self.followers.workers.values(), ROSTER_WORKERS), *self.followers.backups.values()]
        addresses = (*(follower.peer.address for follower in listed), self.me.address)
        roster = messages.Roster(addresses, tuple(sorted(self.journal.members)))
        if roster == self._roster:
            return []
        self._roster, self._election.roster = roster, addresses
        self._election.learn(addresses)
        return self._broadcast(roster)

    def _hear(self, follower: Follower, body: Body, now: float) -> list[Effect]:
        """Act on the next message of a node's session."""
        match body:
            case TaskResult() | Failure() | Progress():
                return self._jobs.track(events.Reported(follower.peer.id, body), now)
            case Printed():
                self.status.printed(body)
            case messages.Heartbeat():
                follower.gauges = body.gauges
            case messages.Stored():
                follower.revision = max(follower.revision, body.revision)
                return self.replication.acknowledge()
            case messages.Replicate() if records := follower.session.assemble(body):
                news = [record for record in records if record.beats(self.journal.records.get(record.key))]
                # The backup's journal may have retired a member that is connected, which is admitted again.
                effects = self.replication.write(news) + self.replication.write(self._admissions())
                return effects + self._jobs.track_journal(news, now)
            case messages.Drain():
                event = events.WorkerDraining(follower.peer.id)
                return [Log(f"worker {follower.peer.id} is draining"), *self._jobs.track(event, now)]
            case messages.Leave():
                return self._dismiss(follower, now, left_cleanly=True)
        return []

    def _broadcast(self, body: Body) -> list[Effect]:
        return [follower.session.send(body) for follower in self.followers]
