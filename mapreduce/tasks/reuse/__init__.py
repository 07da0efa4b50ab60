"""Keeping finished tasks, and reusing them with `resume=True` or `cache=True`."""
