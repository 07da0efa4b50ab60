"""The scheduler, as a pure state machine: `tracker.JobsTracker` takes and returns what `events` defines."""
