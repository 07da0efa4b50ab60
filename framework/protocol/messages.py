"""The messages that nodes and clients send to one another. They are typed msgpack, and never pickles."""

import sys
from typing import Literal, NamedTuple

from msgspec import Struct

from framework.journal.records import Record
from framework.plan import MAX_PLAN_BYTES, Plan, TaskResult
from framework.protocol.orders import Order, Progress, Report
from framework.release import RELEASE
from framework.views import ClusterView, Update

PROTOCOL = 8
# Pickled code runs only on the Python that made it.
VERSION = f"mapreduce {RELEASE} (protocol {PROTOCOL}) on Python {sys.version_info[0]}.{sys.version_info[1]}"
MAX_MESSAGE_BYTES = MAX_PLAN_BYTES + (16 << 20)

Epoch = tuple[int, str]  # (number, id of the node that took it), so two never tie
NO_EPOCH: Epoch = (0, "")


class Peer(Struct, frozen=True, array_like=True):
    """Names a node or a client, and says where it is reached."""

    id: str
    kind: Literal["member", "worker", "client"]  # a member holds the journal: the master or a backup
    address: str
    host: str = ""
    pid: int = 0


# Finding the master


class LeaderRequest(Struct, frozen=True, tag="Ask"):
    """Asks a node whether it hears a master."""


class Rank(NamedTuple):
    """A member's claim to lead. The lowest wins.

    `epoch` and `revision` say how far its journal goes. Both are negated, so that the freshest comes first.
    """

    epoch: int
    revision: int
    is_backup: bool
    id: str


class LeaderReply(Struct, frozen=True, tag="Answer"):
    """Says which master the sender hears, if any, and which other nodes it knows."""

    master: Peer | None
    rank: Rank | None  # if the sender may lead
    addresses: tuple[str, ...]


# Between the master and a worker or backup, numbered within a session: one ordered conversation of the two


class Join(Struct, frozen=True, tag=True):
    """Opens a session. A worker says all that it holds, so a lost message costs no more than a new Join."""

    slots: int = 0
    jobs: tuple[str, ...] = ()
    running: tuple[Progress, ...] = ()
    finished: tuple[TaskResult, ...] = ()
    members: tuple[str, ...] = ()  # the members that it knows, in case the master's journal is old or empty
    draining: bool = False  # whether it is about to leave, and has sent Drain
    resources: dict[str, int] = {}
    freed: tuple[TaskResult, ...] = ()  # results whose blocks it does not have


class Heartbeat(Struct, frozen=True, tag=True):
    """Says that the sender is alive. A worker adds figures for its memory and disk."""

    gauges: dict[str, int] = {}


class Rejoin(Struct, frozen=True, tag=True):
    """The master does not know this session, or missed a part of it."""

    last_session: int


class Roster(Struct, frozen=True, tag=True):
    """Tells a node whom to ask in an election, and which members hold the journal."""

    addresses: tuple[str, ...]
    members: tuple[str, ...]


class Replicate(Struct, frozen=True, tag=True):
    """Carries journal records, from the master to a backup or the other way."""

    records: tuple[Record, ...]
    revision: int = 0  # Once it has stored these, the backup has all up to this revision.
    more: bool = False  # The write goes on in the next message.


class Stored(Struct, frozen=True, tag=True):
    """Says that a backup has the journal on its disk up to this revision."""

    revision: int


class Drain(Struct, frozen=True, tag=True):
    """The worker must go soon. The master answers Stop once others have all that it holds."""


class CheckInNow(Struct, frozen=True, tag=True):
    """The master has stored files for this worker to copy, which should not wait for its next check-in."""


class Leave(Struct, frozen=True, tag=True):
    """Says that the sender is stopping, so that nobody waits for it."""


class Stop(Struct, frozen=True, tag=True):
    """Tells a node to stop. From a client to the master, it stops the whole cluster."""


# From a client to the master, and back


class Submit(Struct, frozen=True, tag=True):
    """Asks the master to run a plan. The reply comes once the plan is in the journal."""

    plan: Plan


class Watch(Struct, frozen=True, tag=True):
    """Asks how a job stands, and for what its tasks have printed since `cursor`."""

    job: str
    cursor: int = 0
    wait: bool = False  # reply after a moment, or as soon as the job ends
    attempts: bool = False  # whether the reply is to list the job's attempts


class Cancel(Struct, frozen=True, tag=True):
    """Asks the master to cancel a job."""

    job: str


class GetStatus(Struct, frozen=True, tag=True):
    """Asks for a view of the cluster."""

    jobs: bool = True


class Reply(Struct, frozen=True, tag=True):
    """The master's answer to a client's request."""

    update: Update | None = None
    cluster: ClusterView | None = None


# Bulk data, to and from a worker


class Fetch(Struct, frozen=True, tag=True):
    """Asks a worker for the same run of blocks from each of some attempts."""

    job: str
    attempts: tuple[str, ...]
    first_block: int
    stop_block: int  # the first that is not wanted
    offset: int = 0  # how many of the first attempt's bytes have come already
    link_bytes_per_s: float | None = None  # as the asker has measured it; None forbids compression


class BlockEntry(Struct, frozen=True, array_like=True):
    """Describes a block that is not empty."""

    number: int
    size_bytes: int
    salt: int


class BlockChunk(Struct, frozen=True, array_like=True):
    """Holds a stretch of one attempt's fetched blocks, which travel end to end."""

    entries: tuple[BlockEntry, ...]  # for all of those blocks, whether or not `data` reaches them
    data: bytes


class Fetched(Struct, frozen=True, tag=True):
    """Answers a Fetch with one chunk of blocks, or with the attempts whose blocks are gone."""

    pieces: tuple[BlockChunk, ...]  # for the first attempts asked for; the last may be partial
    missing: tuple[str, ...] = ()


class Compressed(Struct, frozen=True, tag=True):
    """Answers a Fetch in place of a Fetched, where that is quicker."""

    data: bytes  # the Fetched, as msgpack in zstd
    seconds: float  # how long the worker took over that, which is no fault of the link


class Offer(Struct, frozen=True, tag=True):
    """A client tells a worker that it serves its job's files over this connection."""

    job: str


class ServiceRequest(Struct, frozen=True, tag="Call"):
    """An opaque request to a named service of a client or node."""

    service: str
    payload: bytes


class ServiceReply(Struct, frozen=True, tag="Return"):
    """The opaque answer of a service."""

    payload: bytes


Request = Submit | Watch | Cancel | GetStatus
Body = (
    (LeaderRequest | LeaderReply)
    | (Join | Heartbeat | Rejoin | Roster | Replicate | Stored | Drain | CheckInNow | Leave | Stop)
    | (Order | Report)
    | (Request | Reply)
    | (Fetch | Fetched | Compressed | Offer | ServiceRequest | ServiceReply)
)


class Envelope(Struct, frozen=True, array_like=True):
    """A message with its sender, and the epoch that the sender is in."""

    sender: Peer
    epoch: Epoch
    body: Body
    session: int = 0
    number: int = 0  # its place in the session, or the id that pairs a request with its reply


class Send(Struct, frozen=True):
    """An envelope with the address that it is to go to."""

    address: str
    envelope: Envelope


def reply_to(request: Envelope, me: Peer, body: Body) -> Send:
    """Return the answer to a request that belongs to no session."""
    return Send(request.sender.address, Envelope(me, request.epoch, body, number=request.number))
