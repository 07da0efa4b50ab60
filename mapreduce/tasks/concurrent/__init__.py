"""Calls a mapper that waits for a service: many times at once, at a limited rate, again, and only once.

| module | job |
|---|---|
| `options` | what the step has asked for |
| `gate` | lets a call begin once the task's permits and rate allow it |
| `caller` | gets the results of some records: from the memo, or by as many tries as are allowed |
| `backoff` | how long to wait after an error |
| `threads` | where calls run: on an event loop, in threads, or in the task's own thread |
| `memo` | a task's view of the results that have been kept |

`operators/concurrent.py` reads the records, and emits their results in order.
"""
