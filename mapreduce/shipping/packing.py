"""On the client: the bodies of a job's stages, with the user's code in them, to bytes."""

import io
import linecache
import os
import pickle
import sys
from collections.abc import Iterable, Sequence

from mapreduce.errors import JobFailed
from mapreduce.shipping.modules import nested, own_modules, package_folders
from mapreduce.shipping.package_data import gather
from mapreduce.shipping.pickler import Pickler
from mapreduce.shipping.unpacking import Parcel

_ADVICE = "Make it in setup() instead, which runs on the worker."


def pack(
    bodies: Sequence[object],
    job: str,
    *,
    also: Iterable[type] = (),
    inline: bool = False,
    local: bool = False,
) -> bytes:
    """`also` are classes whose objects are in the input. `local` says that tasks use this same Python."""
    buffer = io.BytesIO()
    pickler = Pickler(buffer, job if inline else None)
    try:
        pickler.dump([*bodies, *also])
        pickler.dump(pickler.named.copy())
    except JobFailed:
        raise
    except Exception as error:
        raise JobFailed(f"Cannot send the job's code to its tasks: {error}. {_ADVICE}") from None
    if inline:
        return pickle.dumps(Parcel(buffer.getvalue(), inline=True))
    codes = [code for top in pickler.codes for code in nested(top)]
    lines: dict[str, dict[int, str]] = {}
    for code in codes:
        source = linecache.getlines(code.co_filename)
        numbers = {number for _, _, number in code.co_lines() if number and number <= len(source)}
        lines.setdefault(code.co_filename, {}).update({number: source[number - 1] for number in numbers})
    folder = os.getcwd(), os.stat(".").st_ino
    search_path = tuple(map(os.path.abspath, sys.path)) if local else ()
    modules = own_modules(pickler.modules, codes)
    packages = () if local else gather(package_folders(modules))
    return pickle.dumps(Parcel(buffer.getvalue(), False, modules, lines, folder, search_path, packages))
