"""How tasks run on many machines. Knows plans, stages, tasks and blocks, and nothing of mappers."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from framework.nodes.master import BackupNode, MasterNode
    from framework.nodes.worker import WorkerNode

__all__ = ["BackupNode", "MasterNode", "WorkerNode"]

_MODULES = {"BackupNode": "master", "MasterNode": "master", "WorkerNode": "worker"}


def __getattr__(name: str) -> object:
    """Import a node's class at its first use.

    The nodes need zmq, which task processes and embedded jobs should not pay for.
    """
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"framework.nodes.{_MODULES[name]}"), name)
