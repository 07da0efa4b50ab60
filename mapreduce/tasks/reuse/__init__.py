"""Keeping finished tasks, and reusing them with `resume=True` or `cache=True`.

A task enters at `cache`, which asks `recall` for an earlier result. While it runs, `watch` notes what it
sees of the machine, and `sight_log` writes that down for a later run to compare.
"""
