"""Pickles a job's data, as opposed to its code.

A sentinel, such as `MISSING = object()`, is stored by name. A class that cannot be found by its name is
stored by value. A view, such as a tensor's row, is stored without the rest of its buffer.
"""

import copyreg
import functools
import io
import pickle
from collections.abc import Callable
from typing import Any

from mapreduce.core import sentinels
from mapreduce.core.errors import Unpicklable
from mapreduce.core.views import copier_of

loads = pickle.loads


def dumps(
    data: Any,
    buffer_callback: Callable[[pickle.PickleBuffer], bool] | None = None,
    reducers: dict[type, Callable[[Any], Any]] | None = None,
) -> bytes:
    """Return a pickle of the data, by cloudpickle if pickle fails, or raise Unpicklable.

    `buffer_callback` is as in pickle, and `reducers` add to its dispatch table. Neither goes to cloudpickle.
    """
    try:
        table = vars(copyreg)["dispatch_table"] | (reducers or {})
        return _dump(data, _without_views(pickle.Pickler), table, buffer_callback)
    except Exception:
        import cloudpickle  # for lambdas, and objects of classes that were made inside a function

        try:
            return _dump(data, _without_views(cloudpickle.Pickler), cloudpickle.Pickler.dispatch_table)
        except Exception as error:
            raise Unpicklable(f"a value cannot be pickled: {error}") from None


@functools.cache
def _without_views(base: Any) -> type[pickle.Pickler]:
    """Return a pickler like `base` that stores only a view's own data."""
    inherited = getattr(base, "reducer_override", None)

    def reducer_override(pickler: pickle.Pickler, obj: Any) -> Any:
        kind: type = type(obj)
        copier = copier_of(kind)
        own = copier(obj) if copier else obj
        if own is not obj:
            return own.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return inherited(pickler, obj) if inherited else NotImplemented

    return type("Pickler", (base,), {"reducer_override": reducer_override})


def _dump(data: Any, kind: type[pickle.Pickler], reducers: Any, buffer_callback: Any = None) -> bytes:
    """Pickle the data with this class of pickler, whose dispatch table is `reducers` and the sentinels'."""
    # The table is set first, since a pickler reads it as it is made.
    pickler = kind.__new__(kind)
    pickler.dispatch_table = reducers | sentinels.REDUCERS
    buffer = io.BytesIO()
    kind.__init__(pickler, buffer, pickle.HIGHEST_PROTOCOL, buffer_callback=buffer_callback)
    pickler.dump(data)
    return buffer.getvalue()
