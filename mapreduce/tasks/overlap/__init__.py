"""Runs the maps before a step that has `needs` in **helpers**, so that its model is never left waiting.

The steps share a stage, as fused ones do, so nothing is stored between them and no barrier is lost. A helper
is a task process that the task's own process has started and keeps. It runs the same body on its **turns**:
runs of a few records, which go to each helper in rotation. The task takes the pairs back turn by turn, so
they are in order however many helpers there are.

| module | job |
|---|---|
| `dealing` | the feed that gives a helper only its turns |
| `pipes` | carries a helper's pairs to the task, with large arrays in shared memory |
| `helpers` | starts the helpers, and gathers their outcomes |
| `sink` | stands between the steps, and acts as helper, as their task, or as both |
"""
