"""The part of a master that serves the store. It decides when to serve, and when an answer may be given.

A **term** is one master's time of serving the store. A **mark** is the record that enough members have stored
a term's changes. **Upkeep** is the records that resolve conflicts and abandon the uploads of dead clients.

- With three members or more, the store is served only after a majority's journals have been merged, and each
  answer waits until a majority has stored all that it rests on.
- With two, either serves it alone, and then says that it may be out of date.
- Copies are deleted only while every member has all of the store's records.
"""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from framework.journal.records import Record
from framework.protocol import store_messages as messages
from framework.protocol.messages import (
    CheckInNow,
    Envelope,
    Peer,
    Send,
    ServiceReply,
    ServiceRequest,
    reply_to,
)
from framework.protocol.store_messages import SERVICE, StoreReply, encode
from framework.roles.effects import Effect
from framework.roles.followers import Followers
from framework.roles.metadata.catalogue import STORE, Catalogue
from framework.roles.replication import Replication, Then

GATHER_S = 3.0  # for the last master's workers and backups to find this one
REPORT_S = 10.0  # for a worker that has joined to say what it holds

_decode = msgspec.msgpack.Decoder[messages.MasterRequest](messages.MasterRequest).decode


def is_for_store(envelope: Envelope) -> bool:
    """Return whether an envelope holds a request to the store."""
    return isinstance(envelope.body, ServiceRequest) and envelope.body.service == SERVICE


def answer(me: Peer, request: Envelope, reply: StoreReply) -> Send:
    """Return the effect that sends a reply to a request."""
    return reply_to(request, me, ServiceReply(encode(reply)))


class StoreService:
    """Serves the store in one master's term. It does no I/O: the caller carries out what it returns.

    `awaited` are the nodes that the last master had, which are given time to join before it answers.
    """

    def __init__(
        self, me: Peer, replication: Replication, followers: Followers, awaited: Iterable[str], now: float
    ) -> None:
        epoch, journal = replication.epoch, replication.journal
        # A restored disk can make an epoch occur twice, so the term's name also holds the time.
        self.catalogue = Catalogue(journal, f"{epoch[0]}.{me.id}.{int(now * 1000):x}")
        self._me, self._epoch, self._journal = me, epoch, journal
        self._replication, self._followers = replication, followers
        self._awaited = dict.fromkeys(awaited, now + GATHER_S)  # nodes, and until when
        self._workers: set[str] = set()
        self._seen_changes = 0
        self._gathered = False  # whether the first wait for nodes to join and report is over
        self._serving = False  # whether its term has begun
        self._changed = False  # whether upkeep is due
        self._changed_in = 1  # the revision of the store's last record
        replication.on_change = self._absorb

    def away(self) -> list[str]:
        """Return the members that are not following this master's journal."""
        return self._replication.behind()

    def warning(self) -> str:
        """Say what the members that are away mean for the store, and the remedy."""
        if not (away := self.away()):
            return ""
        members = len(self._journal.members)
        if not self._replication.needs_majority:
            effect = "The store may be out of date, and removed files keep their space,"
        elif self._replication.has_majority():
            effect = "Removed files keep their space"
        else:
            effect = f"The store needs {members // 2 + 1} of its {members} members, and cannot be used"
        names = self._journal.describe(away)
        who, which = (f"member {names} is", "it") if len(away) == 1 else (f"members {names} are", "one")
        return (
            f"{effect} while {who} away. Start {which} with `mapreduce backup`, or if it is gone for good, "
            f"run `mapreduce retire {away[0]}`."
        )

    def receive(self, envelope: Envelope, now: float) -> list[Effect]:
        """Handle a request. Its reply may come only with later effects, once its records are safe."""

        def send(reply: StoreReply) -> list[Effect]:
            may_be_stale = not self._replication.needs_majority
            if may_be_stale and isinstance(reply, messages.Found | messages.Done | messages.Usage):
                reply = replace(reply, warning=self.warning())
            return [answer(self._me, envelope, reply)]

        assert isinstance(envelope.body, ServiceRequest)
        match request := _decode(envelope.body.payload):
            case messages.CheckIn() if request.holder.id in self._workers:
                reply, _ = self.catalogue.handle(request, now, may_delete=self._may_delete())
                return send(reply)
            case messages.CheckIn():  # The worker has no session with this master yet.
                return send(messages.Later())
            case messages.Retire(member=member) if member == self._me.id or member in self._followers.backups:
                return send(messages.Refusal(f"Member {member} is running. Stop it before you retire it."))
            case messages.Retire():  # It needs no majority, since it is the way to get one back.
                reply, records = self.catalogue.handle(request, now)
                return self._replication.write(records, lambda: send(reply))
            case _ if self._awaited:  # Some nodes have yet to say what they hold.
                return send(messages.Later())
            case messages.LocateBlob() | messages.Written() | messages.GetUsage(upload=""):
                # These are about disks and not names, so they need no majority and write no record.
                reply, _ = self.catalogue.handle(request, now)
                return send(reply)
            case _ if not (self._serving and self.has_quorum()):
                return send(messages.Later(self.warning()))
        reply, records = self.catalogue.handle(request, now)
        return self._commit(records, lambda: send(reply))

    def tick(self, now: float) -> list[Effect]:
        """Let time pass: expire uploads, order repairs, and wake the workers that could be copying."""
        self._changed = True  # Uploads may have expired, although no record has changed.
        effects = self.advance(now)
        if self._gathered:
            self.catalogue.copies.review(now)
        for worker in self.catalogue.copies.idle_takers():
            effects.append(self._followers.workers[worker].session.send(CheckInNow()))
        return effects

    def advance(self, now: float) -> list[Effect]:
        """Begin to serve once that is safe, and write any upkeep. Call it after anything has happened."""
        self._follow_nodes(now)
        if not (self._gathered and self.has_quorum()):
            return []
        records = []
        if not self._serving:
            self.catalogue.adopt()
            self._serving = self._changed = True
            records.append(self.catalogue.log.term_record(self._epoch))
        if self._changed:
            self._changed = False
            records += self.catalogue.upkeep(now)
        return self._commit(records, then=list) if records else []

    def _commit(self, records: list[Record], then: Then) -> list[Effect]:
        """Write records, mark them once they are safe, and do `then` once the marks are safe too."""

        def mark() -> list[Effect]:
            if not marks:
                return then()
            return replication.write(marks) + replication.when_committed(then)

        replication = self._replication
        # Even a read waits for a majority, which proves that no newer master has replaced this one.
        effects = replication.write(records) or replication.probe()
        # They are taken now, as later transactions may not be safe in time.
        marks = self.catalogue.log.marks()
        return effects + replication.when_committed(mark)

    def has_quorum(self) -> bool:
        """Return whether enough members are there for the store to be served."""
        return not self._replication.needs_majority or self._replication.has_majority()

    def _may_delete(self) -> bool:
        """Return whether every member has all of the store's records, so that removed blobs can go."""
        unsettled = self.catalogue.log.marks() or self._replication.behind(self._changed_in)
        return self._serving and not unsettled

    def _absorb(self, records: list[Record]) -> None:
        if ours := [record for record in records if record.key.startswith(STORE)]:
            self._changed, self._changed_in = True, self._replication.revision
            self.catalogue.absorb(ours)

    def _follow_nodes(self, now: float) -> None:
        """Note the nodes that have joined or left, and stop awaiting those that are ready or late."""
        copies, workers = self.catalogue.copies, self._followers.workers.keys()
        if self._followers.changes != self._seen_changes:
            self._seen_changes = self._followers.changes
            for worker in sorted(self._workers - workers):
                copies.worker_lost(worker, now)
                self._awaited.pop(worker, None)
            self._awaited |= dict.fromkeys(workers - self._workers, now + REPORT_S)
            self._workers = set(workers)
            merging = (id_ for id_, backup in self._followers.backups.items() if not backup.revision)
            self._awaited |= dict.fromkeys(merging, now + GATHER_S)
        for node, until in list(self._awaited.items()):
            disk, backup = copies.disks.get(node), self._followers.backups.get(node)
            if now > until or (disk and disk.complete) or (backup and backup.revision):
                del self._awaited[node]
        if not self._awaited:
            self._gathered = True
