"""Pickle for data: with sentinels by name, and by value where a class has no name to be found by."""

import copyreg
import io
import pickle
from typing import Any

from mapreduce.core import sentinels
from mapreduce.core.errors import Unpicklable

loads = pickle.loads


def dumps(data: Any) -> bytes:
    try:
        return _dump(data, pickle.Pickler, vars(copyreg)["dispatch_table"])
    except Exception:
        import cloudpickle  # for lambdas, and objects of classes that were made inside a function

        try:
            return _dump(data, cloudpickle.Pickler, cloudpickle.Pickler.dispatch_table)
        except Exception as error:
            raise Unpicklable(f"a value cannot be pickled: {error}") from None


def _dump(data: Any, kind: type[pickle.Pickler], reducers: Any) -> bytes:
    # The table is set first, since a pickler reads it as it is made.
    pickler = kind.__new__(kind)
    pickler.dispatch_table = reducers | sentinels.REDUCERS
    kind.__init__(pickler, buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dump(data)
    return buffer.getvalue()
