"""An ordered conversation between the master and one node, over a network that may lose envelopes."""

from dataclasses import dataclass, field
from typing import Literal

from framework.journal.records import Record
from framework.protocol.messages import Body, Envelope, Epoch, Peer, Replicate, Send

HEARTBEAT_S = 0.5


@dataclass(slots=True)
class Session:
    """Numbers the envelopes that go each way between the master and one node.

    Nothing is sent twice. After a gap the node opens a new session, which starts from its whole state.
    """

    me: Peer
    peer: Peer
    epoch: Epoch
    id: int
    sent: int = 0
    received: int = 0
    _records: list[Record] = field(default_factory=list)

    def send(self, body: Body) -> Send:
        """Return a message in the session's next envelope."""
        self.sent += 1
        return Send(self.peer.address, Envelope(self.me, self.epoch, body, self.id, self.sent))

    def admit(self, envelope: Envelope) -> Literal["next", "stale", "gap"]:
        """Say whether an envelope is the next, an old one, or comes after a gap. The next one is counted."""
        if envelope.session != self.id or envelope.number <= self.received:
            return "stale"
        if envelope.number > self.received + 1:
            return "gap"
        self.received += 1
        return "next"

    def assemble(self, batch: Replicate) -> list[Record] | None:
        """Collect one batch of a write to the journal. Return its records, or None if more batches follow."""
        self._records += batch.records
        if batch.more:
            return None
        records, self._records = self._records, []
        return records
