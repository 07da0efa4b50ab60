"""Where a map task's records come from."""
