"""From a task's pairs to staged parts, and from those to a committed folder."""
