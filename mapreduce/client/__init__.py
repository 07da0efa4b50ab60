"""The submitting program's side of a job: submit it, show its progress, and finalise it."""
