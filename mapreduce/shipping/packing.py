"""On the client: turns the bodies of a job's stages, with the user's code in them, into the code bundle.

Random generators and sentinels, such as `MISSING = object()`, are called singular here: each must stay one
object in a task, however many pickles hold it.

The vault holds the values that look like credentials, which are withheld from a plan that a cluster stores. A
job's `Keeping` tells its tasks how they are saved for reuse, and is None if they are not.
"""

import io
import linecache
import marshal
import os
import pickle
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from types import CodeType
from typing import NamedTuple

from mapreduce.analysis import syntax
from mapreduce.analysis.mentions import nested
from mapreduce.config import Reducer
from mapreduce.core import sentinels
from mapreduce.errors import JobFailed
from mapreduce.shipping.bundle import CodeBundle
from mapreduce.shipping.credentials.withheld import Vault
from mapreduce.shipping.generators import advance
from mapreduce.shipping.modules.hooks import Hook
from mapreduce.shipping.modules.importer import Module
from mapreduce.shipping.modules.package_data import gather
from mapreduce.shipping.modules.search import UserModules, modules_for, package_folders
from mapreduce.shipping.ownership import STAND_INS
from mapreduce.shipping.pickling.pickler import Pickler
from mapreduce.shipping.reuse.digests import Digester
from mapreduce.shipping.reuse.fingerprint import Definition, Digest, Facet, Fingerprint, JobCode, Scope
from mapreduce.shipping.reuse.keeping import Keeping
from mapreduce.shipping.settings.gathering import State, gather_state, globals_drawn_from, may_read_unseen
from mapreduce.shipping.settings.setting import Setting
from mapreduce.shipping.settings.system import READS_ARGUMENTS

BODIES_A_PAGE = 16
PAGES_BYTES = 4 << 20  # Pages may take this much in all, or else twice what one pickle of all bodies does.
_CODE = "the job's code"
_ADVICE = "Make it in setup() instead, which runs on the worker."


class _Pages(NamedTuple):
    """Holds the pickles of a job's bodies, as the bundle has them."""

    pickles: tuple[bytes, ...]
    bodies_each: int


def pack(
    bodies: Sequence[object],
    job: str,
    also: Collection[type],
    keeping: Keeping | None,
    vault: Vault,
    *,
    inline: bool,
) -> bytes:
    """Return the pickled code bundle of a job, or raise JobFailed if its code cannot be sent.

    `also` are the classes of the objects in the job's input. `keeping`, if given, gets the digests of the
    code. A vault that withholds nothing says that tasks use this same Python, on this machine. With `inline`
    they run in this very process.
    """
    sentinels.look_again()
    if inline:
        bundle, singular = _for_this_process(bodies, job, also, keeping, vault)
    else:
        bundle, singular = _for_other_processes(bodies, also, keeping, vault)
    _refuse_sentinels_among_items(singular, also)
    advance(singular)
    return pickle.dumps(bundle)


def fingerprint_of(code: object) -> Fingerprint:
    """Return the digests of one object of the user's, and of all that it can reach in the user's modules."""
    pickler, digester = Pickler(io.BytesIO()), Digester({})
    with suppress(Exception):  # If it cannot be sent, packing the job says so.
        pickler.dump(code)
    needed = modules_for(pickler.modules, pickler.codes, Vault())
    sources = {name: module.source for name, module in needed.modules.items()}
    variables = _digests_of_variables(needed, digester)
    return JobCode([digester.of(code)], digester.of(None), {}, {}, sources, variables).fingerprint(0, [])


def _for_this_process(
    bodies: Sequence[object], job: str, also: Collection[type], keeping: Keeping | None, vault: Vault
) -> tuple[CodeBundle, list[object]]:
    """Return the bundle for the inline engine, and the generators and sentinels that it holds."""
    if keeping:  # Tasks are reused by comparing the code that would have been sent.
        try:
            _for_other_processes(bodies, also, keeping, vault)
        except JobFailed:
            keeping = None
    buffer = io.BytesIO()
    pickler = Pickler(buffer, inline_job=job)
    _dump([*bodies, *also], pickler)
    pickler.dump({})  # The main program's definitions are there already.
    singular = list(pickler.singular)
    # The input holds a bare `object()`, so `pack` must know whether the code holds a sentinel too.
    if object in also:
        singular += _sentinels_in(bodies)
    pages = _pages(buffer.getvalue(), bodies, also, named={}, inline_job=job)
    bundle = CodeBundle(pages=pages.pickles, bodies_a_page=pages.bodies_each, inline=True, keeping=keeping)
    return bundle, singular


def _for_other_processes(
    bodies: Sequence[object], also: Collection[type], keeping: Keeping | None, vault: Vault
) -> tuple[CodeBundle, list[object]]:
    """Return the bundle for tasks in other processes, and the generators and sentinels that it holds."""
    buffer = io.BytesIO()
    pickler = Pickler(buffer)
    _dump([*bodies, *also], pickler)
    digester = Digester(keeping.contents if keeping else {})
    # Digesting also finds the strings that the bodies hold, which say what variables a stored plan needs.
    digests = list(map(digester.of, bodies)) if keeping or vault.withholds else []
    hooks: list[Hook] = []
    state = gather_state(pickler, lambda setting: hooks.append(_hook(setting, pickler)), digester.held, vault)
    needed = state.needed
    _dump(pickler.named.copy(), pickler)
    if keeping:
        variables = _digests_of_variables(needed, digester)
        # This comes before the settings are digested, since their strings name no data.
        keeping.scope = _scope(keeping.scope, needed, digester.held, vault)
        keeping.code = JobCode(
            bodies=digests,
            item_classes=digester.of(frozenset(also)),
            definitions={
                name: Definition(digester.of(each), may_be_data=_may_be_data(each))
                for name, each in pickler.named.items()
            },
            settings=_digests_of_settings(state, digester),
            sources={name: module.source for name, module in needed.modules.items()},
            variables=variables,
        )
    singular = [*pickler.singular, *needed.singular, *globals_drawn_from(needed)]
    is_local = not vault.withholds
    pages = _pages(buffer.getvalue(), bodies, also, pickler.named)
    bundle = CodeBundle(
        pages=pages.pickles,
        bodies_a_page=pages.bodies_each,
        modules=needed.modules | _stand_ins(),
        lines=_lines(pickler.codes),
        definitions=_definitions(pickler.codes),
        folder=(os.getcwd(), os.stat(".").st_ino),
        search_path=tuple(map(os.path.abspath, sys.path)) if is_local else (),
        packages=() if is_local else gather(package_folders(needed.modules)),
        hooks=tuple(hooks),
        imports=tuple(state.imports),
        optimize=sys.flags.optimize,
        keeping=keeping,
    )
    return bundle, singular


def _pages(
    whole: bytes,
    bodies: Sequence[object],
    also: Collection[type],
    named: dict[str, object],
    inline_job: str | None = None,
) -> _Pages:
    """Pickle the bodies again in pages, so that a task of a long chain of steps need not load them all.

    A page is two pickles: a list of its bodies, and the main program's definitions by name. `whole` is one
    page with all the bodies, which serves if they are few.
    """
    if len(bodies) <= BODIES_A_PAGE:
        return _Pages((whole,), BODIES_A_PAGE)
    pages = []
    room_bytes = max(PAGES_BYTES, 2 * len(whole))
    for start in range(0, len(bodies), BODIES_A_PAGE):
        buffer = io.BytesIO()
        pickler = Pickler(buffer, inline_job)
        _dump([*bodies[start : start + BODIES_A_PAGE], *also], pickler)
        _dump(named, pickler)
        pages.append(buffer.getvalue())
        room_bytes -= len(pages[-1])
        if room_bytes < 0:
            return _Pages((whole,), len(bodies))  # The steps share large data, which each page would repeat.
    return _Pages(tuple(pages), BODIES_A_PAGE)


def _stand_ins() -> dict[str, Module]:
    """Return the packages that code of ours stands in for, as modules that a task can import."""
    return {
        name: Module(f"<{name}>", source, is_package=True, imported=False)
        for name, source in STAND_INS.items()
    }


def _digests_of_variables(needed: UserModules, digester: Digester) -> dict[str, dict[str, Digest]]:
    """Return the digests of the variables that are sent with the user's modules, by module and name."""
    return {
        module: {name: digester.of(values) for name, values in needed.values.get(module, {}).items()}
        for module in needed.modules
    }


def _digests_of_settings(state: State, digester: Digester) -> dict[Facet, Digest]:
    """Return the digests of those of the program's settings that can shape a result."""
    by_facet = defaultdict[Facet, list[object]](list)
    by_facet[Facet("Python's -O")].append(sys.flags.optimize)
    by_facet[Facet("the program's imports")].append(state.imports)
    for setting in state.settings:
        if setting.shapes_result:
            by_facet[Facet(f"the program's {setting.what}", setting.module)].append(setting.apply)
    return {facet: digester.of(values) for facet, values in by_facet.items()}


def _scope(planned: Scope, needed: UserModules, held: set[str], vault: Vault) -> Scope:
    """Return what tasks need in order to watch the code: what it can reach, and what the planner knows."""
    strings = held | needed.strings
    if not READS_ARGUMENTS.isdisjoint(needed.names):
        strings.update(argument for argument in sys.argv if argument not in vault.checks)
    files = [each.path for each in needed.modules.values()]
    files.append(getattr(sys.modules["__main__"], "__file__", None))
    reads_unseen = may_read_unseen(needed)
    return Scope(
        code_files=frozenset(os.path.abspath(file) for file in files if file),
        strings=tuple(sorted(strings)),
        may_read_unseen=reads_unseen,
        inputs=planned.inputs if reads_unseen else frozenset(),
    )


def _may_be_data(definition: object) -> bool:
    """Return whether it is a class whose objects the job may find in a pickle that it loads."""
    return isinstance(definition, type) and not issubclass(definition, Reducer)


def _dump(obj: object, pickler: Pickler, what: str = _CODE) -> None:
    """Pickle an object, or raise JobFailed with a message that calls it `what`."""
    try:
        pickler.dump(obj)
    except JobFailed as error:
        raise JobFailed(str(error).replace(_CODE, what, 1)) from None
    except Exception as error:
        raise JobFailed(f"Cannot send {what} to its tasks: {error}. {_ADVICE}") from None


def _hook(setting: Setting, job: Pickler) -> Hook:
    """Pickle a setting apart, since a task loads it only if it imports the setting's module.

    The job's pickler is told of the modules, code and generators that the setting holds.
    """
    buffer = io.BytesIO()
    pickler = Pickler(buffer)
    _dump(setting.apply, pickler, f"the program's {setting.what}")
    job.modules |= pickler.modules
    job.codes += pickler.codes
    job.singular += pickler.singular
    return Hook(setting.module, buffer.getvalue(), setting.holds_code)


def _sentinels_in(bodies: Sequence[object]) -> list[object]:
    """Return the sentinels in the bodies' functions, which the inline engine's pickler does not look into."""
    pickler = Pickler(io.BytesIO())
    with suppress(Exception):
        pickler.dump(bodies)
    return [obj for obj in pickler.singular if sentinels.name_of(obj)]


def _refuse_sentinels_among_items(singular: list[object], item_classes: Collection[type]) -> None:
    """Refuse a job whose code holds a sentinel, if its in-memory input holds objects of the same class."""
    for obj in singular:
        if type(obj) in item_classes and sentinels.name_of(obj):
            raise JobFailed(
                f"Cannot send the Items to the job's tasks: they hold a bare {type(obj).__name__}(), and so "
                "does the job's code, but `is` would never match the two. Use None or a member of an Enum."
            )


def _lines(codes: Iterable[CodeType]) -> dict[str, dict[int, str]]:
    """Return the source lines of this code, by file and number, so that a task's traceback can show them."""
    lines: dict[str, dict[int, str]] = {}
    for code in (code for top in codes for code in nested(top)):
        source = linecache.getlines(code.co_filename)
        numbers = {number for _, _, number in code.co_lines() if number and number <= len(source)}
        lines.setdefault(code.co_filename, {}).update({number: source[number - 1] for number in numbers})
    return lines


def _definitions(codes: Iterable[CodeType]) -> tuple[tuple[bytes, syntax.Definition], ...]:
    """Return the syntax tree of each function whose source is at hand. Tasks get too few lines to find it."""
    trees = {code: syntax.definition_in(code, linecache.getlines(code.co_filename)) for code in codes}
    return tuple((marshal.dumps(code), syntax.bare(tree)) for code, tree in trees.items() if tree)
