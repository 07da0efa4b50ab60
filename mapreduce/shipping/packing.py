"""On the client: the bodies of a job's stages, with the user's code in them, to bytes."""

import io
import linecache
import os
import pickle
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from types import CodeType
from typing import Any

from mapreduce.core import sentinels
from mapreduce.errors import JobFailed
from mapreduce.shipping.generators import advance
from mapreduce.shipping.hooks import Hook, Setting
from mapreduce.shipping.importer import STAND_INS
from mapreduce.shipping.modules import nested, package_folders
from mapreduce.shipping.package_data import gather
from mapreduce.shipping.pickler import Pickler
from mapreduce.shipping.state import gather_state, globals_drawn_from
from mapreduce.shipping.unpacking import CodeBundle

BODIES_A_PAGE = 16
PAGES_BYTES = 4 << 20
# Names and strings that suggest a file, such as `read_csv`, `from_pretrained` and "stop.txt".
_OF_FILES = r"open|read|load(?!s$)|file|path|import|parse|from_|\w[./]\w"
_CODE = "the job's code"
_ADVICE = "Make it in setup() instead, which runs on the worker."


def pack(
    bodies: Sequence[object], job: str, also: Collection[type], keeping: Any, *, inline: bool, local: bool
) -> bytes:
    """`also` are classes whose objects are in the input. `local` says that tasks use this same Python."""
    sentinels.look_again()
    if not inline:
        bundle, singular = _for_processes(bodies, also, keeping, local=local)
        _hand_over(singular, also)
        return pickle.dumps(bundle)
    if keeping:  # Tasks are reused by comparing the code that would have been sent.
        try:
            keeping.snapshot = pickle.dumps(_for_processes(bodies, also, keeping, local=True)[0])
        except JobFailed:
            keeping = None
    pickler = Pickler(buffer := io.BytesIO(), job)
    _dump([*bodies, *also], pickler)
    pickler.dump({})
    _hand_over([*pickler.singular, *(_sentinels_in(bodies) if object in also else ())], also)
    pages = _pages(buffer.getvalue(), bodies, also, {}, job)
    return pickle.dumps(CodeBundle(*pages, inline=True, keeping=keeping))


def _for_processes(
    bodies: Sequence[object], also: Collection[type], keeping: object, *, local: bool
) -> tuple[CodeBundle, list[object]]:
    """Also returns the generators and sentinels that it holds."""
    pickler = Pickler(buffer := io.BytesIO())
    _dump([*bodies, *also], pickler)
    hooks: list[Hook] = []
    pickled = buffer.getvalue()
    needed, imports = gather_state(
        pickler, lambda setting: hooks.append(_hook(setting, pickler)), lambda text: _holds(pickled, text)
    )
    _dump(pickler.named.copy(), pickler)
    singular = [*pickler.singular, *needed.singular, *globals_drawn_from(needed)]
    bundle = CodeBundle(
        *_pages(buffer.getvalue(), bodies, also, pickler.named),
        modules=needed.modules | STAND_INS,
        lines=_lines(pickler.codes),
        folder=(os.getcwd(), os.stat(".").st_ino),
        search_path=tuple(map(os.path.abspath, sys.path)) if local else (),
        packages=() if local else gather(package_folders(needed.modules)),
        hooks=tuple(hooks),
        imports=tuple(imports),
        optimize=sys.flags.optimize,
        may_open_files=any(re.search(_OF_FILES, name.lower()) for name in needed.names),
        keeping=keeping,
    )
    return bundle, singular


def _pages(
    whole: bytes,
    bodies: Sequence[object],
    also: Collection[type],
    named: dict[str, object],
    inline_job: str | None = None,
) -> tuple[tuple[bytes, ...], int]:
    """The pickle of a long chain, made again in pages. Returns them, and the number of bodies in each."""
    if len(bodies) <= BODIES_A_PAGE:
        return (whole,), BODIES_A_PAGE
    pages, room_bytes = [], max(PAGES_BYTES, 2 * len(whole))
    for start in range(0, len(bodies), BODIES_A_PAGE):
        pickler = Pickler(buffer := io.BytesIO(), inline_job)
        _dump([*bodies[start : start + BODIES_A_PAGE], *also], pickler)
        _dump(named, pickler)
        pages.append(buffer.getvalue())
        if (room_bytes := room_bytes - len(pages[-1])) < 0:
            return (whole,), len(bodies)  # The steps share large data, which each page would repeat.
    return tuple(pages), BODIES_A_PAGE


def _dump(obj: object, pickler: Pickler, what: str = _CODE) -> None:
    try:
        pickler.dump(obj)
    except JobFailed as error:
        raise JobFailed(str(error).replace(_CODE, what, 1)) from None
    except Exception as error:
        raise JobFailed(f"Cannot send {what} to its tasks: {error}. {_ADVICE}") from None


def _hook(setting: Setting, job: Pickler) -> Hook:
    """A pickle of its own, which a task loads only if it imports the setting's module."""
    pickler = Pickler(buffer := io.BytesIO())
    _dump(setting.apply, pickler, f"the program's {setting.what}")
    job.modules |= pickler.modules
    job.codes += pickler.codes
    job.singular += pickler.singular
    return Hook(setting.module, buffer.getvalue(), setting.holds_code, setting.what, setting.shapes_result)


def _holds(pickled: bytes, text: str) -> bool:
    encoded = text.encode(errors="surrogatepass")[:255]
    return pickle.SHORT_BINUNICODE + bytes([len(encoded)]) + encoded in pickled


def _sentinels_in(bodies: Sequence[object]) -> list[object]:
    """The inline engine sends functions as they are, and so has not seen what they hold."""
    pickler = Pickler(io.BytesIO())
    with suppress(Exception):
        pickler.dump(bodies)
    return [obj for obj in pickler.singular if sentinels.name_of(obj)]


def _hand_over(singular: list[object], item_classes: Collection[type]) -> None:
    for obj in singular:
        if type(obj) in item_classes and sentinels.name_of(obj):
            raise JobFailed(
                f"Cannot send the Items to the job's tasks: they hold a bare {type(obj).__name__}(), and so "
                "does the job's code, but `is` would never match the two. Use None or a member of an Enum."
            )
    advance(singular)


def _lines(codes: Iterable[CodeType]) -> dict[str, dict[int, str]]:
    lines: dict[str, dict[int, str]] = {}
    for code in (code for top in codes for code in nested(top)):
        source = linecache.getlines(code.co_filename)
        numbers = {number for _, _, number in code.co_lines() if number and number <= len(source)}
        lines.setdefault(code.co_filename, {}).update({number: source[number - 1] for number in numbers})
    return lines
