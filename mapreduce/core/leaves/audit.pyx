"""An audit hook that calls Python only for some events.

One in Python would slow every `id()`, `deepcopy` and unpickled class, since each of those is an event.
"""

from libc.string cimport strcmp

from mapreduce.core.inline.python cimport PyObject


ctypedef int (*AuditHook)(const char* event, PyObject* arguments, void* data) except -1

cdef extern from "Python.h":
    int PySys_AddAuditHook(AuditHook hook, void* data) except -1

cdef tuple wanted_events = ()  # as bytes
cdef object audit_listener = None


def listen_to_audit_events(events, listener):
    """Call `listener(event, arguments)` for these events, in place of those that were asked for before."""
    global wanted_events, audit_listener
    if audit_listener is None:  # A hook can never be removed.
        PySys_AddAuditHook(on_audit_event, NULL)
    wanted_events, audit_listener = tuple([event.encode() for event in events]), listener


cdef int on_audit_event(const char* event, PyObject* arguments, void* data) except -1:
    """Pass an event on to the listener if it is wanted. CPython calls this for every event."""
    cdef bytes wanted
    for wanted in wanted_events:
        if strcmp(event, wanted) == 0:
            audit_listener(wanted.decode(), <object>arguments)
    return 0
