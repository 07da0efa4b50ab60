"""The store's share of a master: joins the Catalogue to the journal and to the workers that are alive."""

from collections.abc import Iterable

import msgspec

from framework.journal import Record
from framework.messages import Call, Letter, Return, Send
from framework.roles.effects import Effect
from framework.roles.keeper import KeeperRole
from framework.roles.master import WORKERS, MasterRole
from framework.store.catalogue import Catalogue
from framework.store.messages import SERVICE, CheckIn, Later, MasterRequest, Reply, encode

GATHER_S = 3.0  # for the last master's workers to find this one
REPORT_S = 10.0  # for a worker that has joined to say what it holds
MERGE_S = 600.0  # for backups to bring their journals, in which an upload may have been completed

_decode = msgspec.msgpack.Decoder[MasterRequest](MasterRequest).decode


class StoreService:
    def __init__(self, role: KeeperRole) -> None:
        self._role = role
        self._master: MasterRole | None = None
        self._catalogue: Catalogue | None = None
        self._awaited: dict[str, float] = {}  # workers, and until when
        self._workers: set[str] = set()
        self._led_since = 0.0

    @staticmethod
    def takes(letter: Letter) -> bool:
        return isinstance(letter.body, Call) and letter.body.service == SERVICE

    def receive(self, letter: Letter, now: float) -> list[Effect]:
        def send(reply: Reply) -> list[Effect]:
            answer = Letter(self._role.me, letter.epoch, Return(encode(reply)), number=letter.number)
            return [Send(letter.sender.address, answer)]

        assert isinstance(letter.body, Call)
        request = _decode(letter.body.payload)
        self._follow_role(now)
        if not (self._master and self._catalogue):
            return send(Later())
        if request.holder.id not in self._workers if isinstance(request, CheckIn) else self._awaited:
            return send(Later())
        reply, records = self._catalogue.handle(request, now)
        # Orders to delete wait too, so that no backup is left with the name of a blob that is gone.
        return self._master.replication.write(records, lambda: send(reply))

    def persisted(self, records: Iterable[Record]) -> None:
        if self._catalogue:
            self._catalogue.absorb(records)

    def tick(self, now: float) -> list[Effect]:
        self._follow_role(now)
        if not (self._master and self._catalogue):
            return []
        if not self._awaited:
            self._catalogue.copies.review(now)
            self._master.desk.gauges.update(self._catalogue.gauges())
        expired = self._catalogue.expired(now) if now - self._led_since > MERGE_S else []
        return self._master.replication.write(expired) if expired else []

    def _follow_role(self, now: float) -> None:
        master = self._role.master
        if master is not self._master:
            self._master, self._workers, self._led_since = master, set(), now
            self._catalogue = Catalogue(master.journal, master.epoch[0]) if master else None
            last = self._role.journal.records.get(WORKERS)
            self._awaited = dict.fromkeys(last.value.decode().split() if last else (), now + GATHER_S)
        if not (master and self._catalogue):
            return
        copies, workers = self._catalogue.copies, master.followers.workers.keys()
        if workers != self._workers:
            for worker in self._workers - workers:
                copies.worker_lost(worker, now)
                self._awaited.pop(worker, None)
            self._awaited |= dict.fromkeys(workers - self._workers, now + REPORT_S)
            self._workers = set(workers)
        for worker, until in list(self._awaited.items()):
            if now > until or (worker in copies.disks and copies.disks[worker].complete):
                del self._awaited[worker]
