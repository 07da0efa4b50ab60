"""Where a task's pairs go."""
