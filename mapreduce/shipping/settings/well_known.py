"""Sends the settings of the interpreter, and of well-known libraries that hold theirs in a global.

Each has a function that reads it in the program, and one that writes it in a task process. Both are given the
module, so neither imports it. `_KNOWN`, at the end, lists them.
"""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from framework.errors import TaskError
from mapreduce.shipping.settings.setting import Setting

_DECIMAL = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
_DIALECT = ("delimiter", "quotechar", "escapechar", "doublequote", "skipinitialspace", "lineterminator")
_LOCALE = ("LC_COLLATE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME")
_CSV_FIELD_LIMIT = 128 << 10  # the module's default


def well_known_settings() -> Iterator[Setting]:
    """Yield the settings of the interpreter, and of those of the libraries that the program has imported."""
    for known in _KNOWN:
        if known.module in sys.modules and (value := known.read(sys.modules[known.module])):
            apply = partial(known.write, value)
            yield Setting(known.module, apply, known.what, shapes_result=known.shapes_result)
    filters = [(action, text, _class_name(kind), *rest) for action, text, kind, *rest in warnings.filters]
    # The filters can change a result only if one of them turns a warning into an error.
    raises = any(action == "error" for action, *_ in filters)
    yield Setting("warnings", partial(_write_filters, filters), "warning filters", shapes_result=raises)


def _read_limits(sys: Any) -> Any:
    return sys.getrecursionlimit(), sys.get_int_max_str_digits()


def _write_limits(limits: Any, sys: Any) -> None:
    depth, digits = limits
    sys.setrecursionlimit(depth)
    sys.set_int_max_str_digits(digits)


def _read_decimal(decimal: Any) -> Any:
    return [
        {name: getattr(context, name) for name in _DECIMAL} | {"traps": dict(context.traps)}
        for context in (decimal.getcontext(), decimal.DefaultContext)  # New threads start from the second.
    ]


def _write_decimal(contexts: Any, decimal: Any) -> None:
    for context, fields in zip((decimal.getcontext(), decimal.DefaultContext), contexts, strict=True):
        for name, value in fields.items():
            setattr(context, name, value)


def _read_locale(locale: Any) -> Any:
    names = {category: locale.setlocale(getattr(locale, category)) for category in _LOCALE}
    return {category: name for category, name in names.items() if name != "C"}


def _write_locale(names: Any, locale: Any) -> None:
    for category, name in names.items():
        try:
            locale.setlocale(getattr(locale, category), name)
        except locale.Error:
            raise TaskError(
                f"Job failed: the program has set {category} to the locale {name}, "
                f"which {os.uname().nodename} lacks. Install it there."
            ) from None


def _read_dialects(csv: Any) -> Any:
    return {
        name: {field: getattr(csv.get_dialect(name), field) for field in (*_DIALECT, "quoting", "strict")}
        for name in csv.list_dialects()
    }


def _write_dialects(dialects: Any, csv: Any) -> None:
    for name, fields in dialects.items():
        csv.register_dialect(name, **fields)


def _write_field_limit(limit: int, csv: Any) -> None:
    # Our own reader raises the limit, and may be in the middle of a file.
    present = csv.field_size_limit()
    csv.field_size_limit(limit if present == _CSV_FIELD_LIMIT else max(limit, present))


def _read_types(mimetypes: Any) -> Any:
    """Return the tables of MIME types, or None if the program has not loaded them."""
    return vars(mimetypes._db) if mimetypes.inited else None


def _write_types(tables: Any, mimetypes: Any) -> None:
    if not mimetypes.inited:
        mimetypes.init()
    database = mimetypes._db
    vars(database).update(tables)
    mimetypes.common_types, mimetypes.types_map = database.types_map
    mimetypes.suffix_map, mimetypes.encodings_map = database.suffix_map, database.encodings_map


def _write_weekday(day: int, calendar: Any) -> None:
    calendar.setfirstweekday(day)


def _write_namespaces(prefixes: Any, tree: Any) -> None:
    tree._namespace_map.update(prefixes)


def _read_timeout(socket: Any) -> Any:
    return [socket.getdefaulttimeout()]  # It is in a list so that None is sent too.


def _write_timeout(listed: Any, socket: Any) -> None:
    (timeout_s,) = listed
    socket.setdefaulttimeout(timeout_s)


def _read_umask(os: Any) -> Any:
    mask = os.umask(0o077)  # It can only be read by setting it.
    os.umask(mask)
    return os.getuid(), mask


def _write_umask(owned: Any, os: Any) -> None:
    user, mask = owned
    if user == os.getuid():  # With this mask, another user's files could be closed to the submitter.
        os.umask(mask)


def _read_numpy(numpy: Any) -> Any:
    return numpy.geterr(), numpy.geterrcall(), numpy.get_printoptions()


def _write_numpy(values: Any, numpy: Any) -> None:
    errors, handler, printing = values
    numpy.seterr(**errors)
    numpy.seterrcall(handler)
    numpy.set_printoptions(**printing)


def _read_pandas(pandas: Any) -> Any:
    config = pandas._config.config
    changed = {}
    for name, option in config._registered_options.items():
        branch, leaf = config._get_root(name)  # `get_option` would warn of each deprecated option.
        if branch[leaf] != option.defval:
            changed[name] = branch[leaf]
    return changed


def _write_pandas(options: Any, pandas: Any) -> None:
    with warnings.catch_warnings(action="ignore"):  # The program has been told which are deprecated.
        for name, value in options.items():
            if name in pandas._config.config._registered_options:  # The worker may have another version.
                pandas.set_option(name, value)


def _read_torch(torch: Any) -> Any:
    return {
        "set_default_dtype": torch.get_default_dtype(),
        "set_grad_enabled": torch.is_grad_enabled(),
        "set_float32_matmul_precision": torch.get_float32_matmul_precision(),
        "set_deterministic_debug_mode": torch.get_deterministic_debug_mode(),
        "set_default_device": torch.get_default_device(),
    }


def _write_torch(values: Any, torch: Any) -> None:
    present = _read_torch(torch)
    for setter, value in values.items():
        if value != present[setter]:  # Some of these slow every later call, even with their usual value.
            getattr(torch, setter)(value)


def _read_autocast(torch: Any) -> Any:
    devices = [device for device in ("cpu", "cuda") if torch.is_autocast_enabled(device)]
    return {device: torch.get_autocast_dtype(device) for device in devices}


def _write_autocast(dtypes: Any, torch: Any) -> None:
    for device, dtype in dtypes.items():
        torch.set_autocast_enabled(device, True)
        torch.set_autocast_dtype(device, dtype)


def _read_polars(polars: Any) -> Any:
    """Return the options that are held in compiled code. The others are environment variables."""
    return {name: value for name, value in polars.Config.state().items() if name.startswith("set_")}


def _write_polars(options: Any, polars: Any) -> None:
    for setter, value in options.items():
        getattr(polars.Config, setter)(value)


def _read_matplotlib(matplotlib: Any) -> Any:
    defaults = dict(dict.items(matplotlib.rcParamsOrig))  # Its own methods would choose a backend.
    options = dict.items(matplotlib.rcParams)
    return {name: value for name, value in options if name != "backend" and value != defaults.get(name)}


def _write_matplotlib(options: Any, matplotlib: Any) -> None:
    matplotlib.rcParams.update(options)


def _write_filters(filters: Any, warnings: Any) -> None:
    warnings.resetwarnings()
    for action, text, name, *rest in filters:
        warnings.filters.append((action, text, _Category(name, (Warning,), {}), *rest))


def _class_name(kind: Any) -> str:
    return f"{kind.__module__}.{kind.__name__}"


class _Category(type):
    """Stands for a class of warnings by its name, so that a filter need not import that class's package."""

    def __subclasscheck__(cls, other: type) -> bool:
        return cls.__name__ in map(_class_name, other.__mro__)


class _Known(NamedTuple):
    """Says how one setting is read and written."""

    module: str
    what: str  # the words for it in an error
    read: Callable[[Any], Any]  # If it returns a false value, nothing is sent.
    write: Callable[[Any, Any], None]
    shapes_result: bool = True


_KNOWN = [
    _Known("sys", "limits", _read_limits, _write_limits),
    _Known("decimal", "decimal context", _read_decimal, _write_decimal),
    _Known("locale", "locale", _read_locale, _write_locale),
    _Known("csv", "CSV dialects", _read_dialects, _write_dialects),
    _Known("mimetypes", "MIME types", _read_types, _write_types),
    _Known("calendar", "first weekday", lambda calendar: calendar.firstweekday(), _write_weekday),
    _Known("xml.etree.ElementTree", "XML namespaces", lambda tree: tree._namespace_map, _write_namespaces),
    _Known("numpy", "NumPy settings", _read_numpy, _write_numpy),
    _Known("pandas", "pandas options", _read_pandas, _write_pandas),
    _Known("torch", "PyTorch settings", _read_torch, _write_torch),
    _Known("torch", "PyTorch autocast", _read_autocast, _write_autocast),
    _Known("polars", "Polars options", _read_polars, _write_polars),
    _Known("matplotlib", "rcParams", _read_matplotlib, _write_matplotlib),
    _Known(
        "csv", "CSV field limit", lambda csv: csv.field_size_limit(), _write_field_limit, shapes_result=False
    ),
    _Known("socket", "socket timeout", _read_timeout, _write_timeout, shapes_result=False),
    _Known("os", "umask", _read_umask, _write_umask, shapes_result=False),
]
