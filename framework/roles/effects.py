"""What a role asks its node to do. Effects are carried out in order."""

from msgspec import Struct

from framework.journal.records import Record
from framework.protocol.messages import Epoch, Send
from framework.protocol.orders import Order
from framework.tracker.events import Log


class Persist(Struct, frozen=True):
    """Put these journal records on disk before going on."""

    records: tuple[Record, ...]


class Remember(Struct, frozen=True):
    """Store what this node needs in order to find the cluster again after a restart."""

    epoch: Epoch
    addresses: tuple[str, ...]
    members: tuple[str, ...]


class Execute(Struct, frozen=True):
    """Give an order to the worker's executor."""

    order: Order


class Exit(Struct, frozen=True):
    """Stop the node."""


Effect = Send | Persist | Remember | Execute | Exit | Log
