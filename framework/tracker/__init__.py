"""The scheduler, as a pure state machine: events in, effects out."""

from framework.tracker.events import (
    CLIENT,
    Checkpointed,
    Effect,
    Event,
    JobCancelled,
    JobEnded,
    JobSubmitted,
    Log,
    Reported,
    Tell,
    Tick,
    WorkerDraining,
    WorkerJoined,
    WorkerLost,
)
from framework.tracker.tracker import JobsTracker

__all__ = [
    "CLIENT",
    "Checkpointed",
    "Effect",
    "Event",
    "JobCancelled",
    "JobEnded",
    "JobSubmitted",
    "JobsTracker",
    "Log",
    "Reported",
    "Tell",
    "Tick",
    "WorkerDraining",
    "WorkerJoined",
    "WorkerLost",
]
