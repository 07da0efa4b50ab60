"""What the store's clients, master and workers say to each other, inside a ServiceRequest and its reply.

A **derived** file is one that a shell pipeline has made, and can make again, so the store may drop it at any
time. A worker **drains** when it is about to leave, and hands its blobs over to the others. A **check-in** is
a worker's regular report to the master of what has changed on its disk.
"""

from typing import Literal, Protocol

import msgspec
from msgspec import Struct

from framework.errors import ClusterError

SERVICE = "store"
FORMAT_VERSION = 2
MASTER = ""  # the address that a Link takes for the master, whichever node that is
PARTIAL, DAMAGED = ".part", ".damaged"  # the suffixes of a blob's copies that are unfinished or damaged

# This says how much a search gives of a folder that it matches: the folder alone, its children too, or all
# below it. An outline is all that a job may look at when it lists its input.
Reach = Literal["match", "children", "deep", "outline"]


class StoreError(ClusterError):
    """The store cannot do what was asked."""


class Absent(StoreError):
    """The workers that are needed do not answer, which may pass."""


class NoService(Absent):
    """No master has been able to serve the store for some time."""


class Settings(Struct, frozen=True):
    """What the user has chosen for the whole store."""

    copies: int = 2
    derived_bytes: int = 1 << 30  # the room for derived files on each worker
    format: int = FORMAT_VERSION


class Entry(Struct, frozen=True, array_like=True, gc=False):
    """What a name stands for. A folder has no blob."""

    blob: str = ""
    size_bytes: int = 0
    xxh3: str = ""
    stored_at: float = 0
    offset: int = 0  # where the file begins in its blob, since derived files share one

    @property
    def is_folder(self) -> bool:
        return not self.blob


class Holder(Struct, frozen=True, array_like=True):
    """A worker's share of the store."""

    id: str
    host: str
    address: str
    folder: str

    @property
    def offline(self) -> bool:
        """Whether no worker serves this share, so that clients use its folder themselves."""
        return self.address == self.folder


class Space(Struct, frozen=True, array_like=True):
    """How much one holder has stored, and how much room it has left."""

    holder: Holder
    free_bytes: int
    blobs: int = 0
    stored_bytes: int = 0
    derived_bytes: int = 0


class File(Struct, frozen=True, array_like=True, gc=False):
    """A file or a folder."""

    path: str
    entry: Entry
    holders: tuple[str, ...] = ()
    top: int = 0  # how much of the path the pattern matched; the rest lies inside that match
    derived: str = ""  # for a derived file, its name within its bundle; "/" for a derived folder


class Bundle(Struct, frozen=True, array_like=True):
    """The files that one task derived from one input, in one blob."""

    blob: str
    source: str  # the input's blob, or empty
    folder: str
    made_at: float
    files: tuple[tuple[str, int, str], ...]  # name, size and digest, in the blob's order


# To the master


class Find(Struct, frozen=True, tag=True):
    """Asks for one page of the files and folders that match a pattern."""

    pattern: str
    reach: Reach = "match"
    literal: bool = False
    start: str = "/"  # Names before this one are left out.


class Found(Struct, frozen=True, tag=True):
    """Answers a Find, and says how to reach the files' holders."""

    files: list[File]
    holders: dict[str, Holder]
    next_start: str = ""  # where the next page begins, if there is one
    warning: str = ""


class LocateBlob(Struct, frozen=True, tag=True):
    """Asks which workers have a blob."""

    blob: str


class BlobHolders(Struct, frozen=True, tag=True):
    """Answers a LocateBlob."""

    holders: tuple[Holder, ...]  # Those whose copy is damaged somewhere come last.
    removed: bool  # whether the blob has no name, and will not get one


class GetUsage(Struct, frozen=True, tag=True):
    """Asks for the store's settings, and for each holder's room."""

    upload: str = ""  # If given, it opens an upload: blobs will be written for the Change with this id.


class Usage(Struct, frozen=True, tag=True):
    """Answers a GetUsage."""

    settings: Settings
    spaces: tuple[Space, ...]
    files: int
    size_bytes: int
    warning: str = ""


class Edit(Struct, frozen=True, array_like=True, gc=False):
    """Gives one name a new meaning, or removes it."""

    path: str
    entry: Entry | None  # None removes the name
    expected: str | None = None  # the blob that must have the name now, or "" for none
    holders: tuple[str, ...] = ()  # the workers that have a new blob, which they may not have reported yet


class Change(Struct, frozen=True, tag=True):
    """Asks for some edits, which are made whole or not at all, and once however often it is sent."""

    id: str
    edits: tuple[Edit, ...] = ()
    discard: tuple[str, ...] = ()  # blobs to delete, which have no name
    settings: Settings | None = None


class Abandon(Struct, frozen=True, tag=True):
    """Tells the master that a change will not come, so the blobs that were written for it can go."""

    id: str


class Written(Struct, frozen=True, tag=True):
    """Says where a new blob is, which spares readers the wait for the holders' next check-in."""

    blob: str
    holders: tuple[str, ...]
    bundle: Bundle | None = None


class Retire(Struct, frozen=True, tag=True):
    """Tells the master to stop waiting for a member that is gone for good."""

    member: str


class CheckIn(Struct, frozen=True, tag=True):
    """Tells the master what has changed on a worker's disk."""

    holder: Holder
    free_bytes: int
    run: str  # the id of this series of check-ins
    number: int  # its place in the series, in which 0 starts again from nothing
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    bundles: tuple[Bundle, ...] = ()
    more: bool = False  # whether there are more changes than fit in this check-in
    copying: bool = False  # whether the worker is still at work on the copies that it was told to make
    draining: bool = False
    waits_for_a_worker: bool = False  # whether, if it drains alone, it waits for another to take its blobs


class CopyOrder(Struct, frozen=True, array_like=True):
    """Tells a worker to get a copy of a blob."""

    entry: Entry
    sources: tuple[Holder, ...]  # with none, the worker looks for the blob on its own machine


class Commands(Struct, frozen=True, tag=True):
    """Answers a CheckIn with what the worker should confirm, delete and copy."""

    start_again: bool = False  # whether the worker must begin a new series, and report all that it holds
    confirm: tuple[str, ...] = ()  # blobs that others have told the master that this worker has
    delete: tuple[str, ...] = ()
    copy: tuple[CopyOrder, ...] = ()
    space: Space | None = None
    last_copies: int = 0  # of a draining worker: how many of its blobs no worker that stays has


# To a worker


class BlobChunk(Struct, frozen=True, array_like=True):
    """A stretch of a blob's frames, on its way to a holder."""

    blob: str
    offset: int
    frames: bytes
    last: bool


class Put(Struct, frozen=True, tag=True):
    """Asks a worker to write pieces of blobs."""

    pieces: tuple[BlobChunk, ...]
    bundle: Bundle | None = None  # for derived files; they can be made again, so nobody waits for the disk


class Get(Struct, frozen=True, tag=True):
    """Asks for `count` frames of a blob, from the one with this number."""

    blob: str
    frame: int
    count: int


class BlobFrames(Struct, frozen=True, tag=True):
    """Answers a Get."""

    frames: bytes


class GetSmall(Struct, frozen=True, tag=True):
    """Asks for many whole blobs at once."""

    blobs: tuple[str, ...]


class SmallBlobs(Struct, frozen=True, tag=True):
    """The frames of as many of the first blobs as fit. One that is large or cannot be read has none."""

    blobs: tuple[bytes, ...]


class Check(Struct, frozen=True, tag=True):
    """Asks a worker to read blobs through, and to compare their checksums."""

    blobs: tuple[str, ...]


class Checked(Struct, frozen=True, tag=True):
    """Answers a Check with the blobs that failed it."""

    bad: tuple[str, ...]


# From either


class Done(Struct, frozen=True, tag=True):
    """Says that a request has been carried out."""

    warning: str = ""  # why the master may be out of date


class Later(Struct, frozen=True, tag=True):
    """Tells the sender to ask again, since this node is not the master or not ready. Nothing has changed."""

    reason: str = ""


class Refusal(Struct, frozen=True, tag=True):
    """Says why a request cannot be carried out."""

    reason: str
    absent: bool = False  # whether the client is to raise Absent, and not a plain StoreError


ClientRequest = Find | LocateBlob | GetUsage | Change | Abandon | Written | Retire
MasterRequest = ClientRequest | CheckIn
WorkerRequest = Put | Get | GetSmall | Check
StoreRequest = MasterRequest | WorkerRequest
StoreReply = (
    Found | BlobHolders | Usage | Commands | BlobFrames | SmallBlobs | Checked | Done | Later | Refusal
)

encode = msgspec.msgpack.encode
decode_reply = msgspec.msgpack.Decoder[StoreReply](StoreReply).decode


class Link(Protocol):
    """How a client reaches the store's nodes."""

    def ask(self, address: str, request: StoreRequest) -> StoreReply:
        """Send a request to a node, and return its reply.

        It raises Absent if a worker does not answer, and StoreError if no master does.
        """

    def close(self) -> None:
        """Close the link's connections."""
