"""Digests of the job's live objects, which are the same in every run for objects that would behave alike.

Their pickles will not do, since those hold line numbers, ids, and sets in any order.

A digest comes with the object's mentions: the names and strings in its code and data, which later decide what
it can reach in the user's modules. Side files are the input files that the object holds.
"""

import copyreg
import io
import os
import pickle
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from xxhash import xxh3_128

from mapreduce.analysis.mentions import Mentions, mentions_of, nested
from mapreduce.core import sentinels
from mapreduce.shipping import generators
from mapreduce.shipping.credentials.withheld import check_in
from mapreduce.shipping.ownership import is_ours
from mapreduce.shipping.pickling.pickler import Pickler
from mapreduce.shipping.reuse.fingerprint import MOST_PATHS, Digest
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.output import Output

_ATOMS = (int, float, complex, bool, type(None), type(...))
_CONTAINERS = (list, tuple, dict, set, frozenset)
_HEAP_TYPE = 1 << 9  # This flag of a type is clear if the type is static, in compiled code.
_MANY = 256  # A container with more items is digested by its pickle, which is ten times as quick.
# The fields of our own classes that say where a task writes or how much it may use, and not what it gives.
_INCIDENTAL_FIELDS = {
    "Allowance": {"limit"},
    "Barrier": {"stages", "rest"},
    "CallOptions": {"in_flight", "rate_per_s", "retries"},
    "Checkpoint": {"stages"},
    "Derived": {"service"},
    "FileFeed": {"settled"},
    "FirstOfFused": {"step_name"},
    "Fused": {"step_name", "earlier_name"},
    "Label": {"shown", "caller"},
    "MapperSpec": {"role"},
    "Memo": {"reach"},
    "Overlapped": {"step_name", "earlier_name"},
    "TableFeed": {"most_bytes"},
    "Tables": {"most_bytes"},
    "TextTables": {"most_bytes"},
}
_INCIDENTAL_MEMBERS = {"__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}
_INCIDENTAL_MEMBERS |= {"__annotate_func__", "__annotations_cache__"}
# Libraries put addresses in these, and derive them from other members.
_INCIDENTAL_MEMBERS |= {f"__pydantic_{name}__" for name in ("core_schema", "serializer", "validator")}
_INCIDENTAL_MEMBERS |= {"__pydantic_parent_namespace__", "_stop_words_id"}


class Digester:
    """Makes the digests of one job's objects, and collects the strings that they hold."""

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        # Digests of the content of some side files, by location. The others are compared by size and stamp.
        self.contents = contents
        self.held: set[str] = set()  # the user's strings in all that has been digested
        self.pickler = Pickler(io.BytesIO())
        # Many bodies may hold one large container. This has each by id, with what `_pickled_digest` gave.
        self.large: dict[int, tuple[object, bytes, list[object]]] = {}

    def of(self, obj: object) -> Digest:
        """Return the digest of an object and of all that it holds."""
        walk = _Walk(self)
        try:
            value = walk.digest(obj)
        except RecursionError:
            value = os.urandom(16)  # An object that is too deep to compare matches nothing.
        return Digest(value, walk.mentions, walk.side_files)


class _Walk:
    """Goes through one object and all that it holds, and notes the names and side files that it meets.

    Only a `str` counts as a string that the user's code holds, so the walk gives its own labels as bytes.
    """

    def __init__(self, digester: Digester) -> None:
        self.mentions = Mentions()
        self.side_files: dict[str, bytes] = {}
        self._digester = digester
        self._is_users = True  # whether the object that is being walked is the user's, or one of ours
        self._open: dict[int, int] = {}  # what is being walked and how deep it lies, to notice cycles
        self._known: dict[int, tuple[object, bytes]] = {}  # Each object is held, so its id is not reused.

    def digest(self, obj: Any) -> bytes:
        """Return the bytes that stand for an object."""
        kind = type(obj)
        if kind is str:
            if self._is_users or "$" in obj:  # An object of ours may hold a command that names variables.
                self.mentions.strings.add(obj)
                self._digester.held.add(obj)
            return ascii(obj).encode()
        if kind in _ATOMS:
            return b"%x;" % obj if kind is int else f"{obj!r};".encode()
        if id(obj) in self._known:
            return self._known[id(obj)][1]
        if id(obj) in self._open:
            # An object that holds itself counts by how many levels up it lies, since its id differs in each
            # run.
            return b"cycle %d;" % (len(self._open) - self._open[id(obj)])
        self._open[id(obj)] = len(self._open)
        digest = xxh3_128(kind.__name__.encode())
        was_users = self._is_users
        if kind in (bytes, bytearray):
            digest.update(obj)
        elif kind in _CONTAINERS:
            digest.update(self._container(obj))
        else:
            self._is_users = not is_ours(str(kind.__module__))
            digest.update(b"".join(map(self.digest, self._parts(obj))))
        self._is_users = was_users
        del self._open[id(obj)]
        self._known[id(obj)] = obj, digest.digest()
        return digest.digest()

    def _container(self, container: Any) -> bytes:
        """Return the bytes that stand for the items of a list, tuple, dict or set."""
        items = chain.from_iterable(container.items()) if type(container) is dict else container
        if len(container) > _MANY and (large := self._large(container)):
            return large
        digests = map(self.digest, items)
        # A set's order follows the hash seed.
        return b"".join(sorted(digests) if type(container) in (set, frozenset) else digests)

    def _large(self, container: Any) -> bytes | None:
        """Return the bytes that stand for a large container, or None if the pickler cannot take it."""
        known = self._digester.large
        if id(container) not in known:
            try:
                known[id(container)] = container, *_pickled_digest(container)
            except Exception:
                return None
        _, digest, apart = known[id(container)]
        return digest + b"".join(map(self.digest, apart))

    def _parts(self, obj: Any) -> Iterable[Any]:
        """Return the objects that together stand for one that is no atom and no container."""
        # A credential that is withheld from the plan counts by the digest of its value.
        if check := check_in(obj):
            return [check]
        match obj:
            case type() | FunctionType():
                return self._definition(obj)
            case ModuleType():
                self.mentions.add_module(obj.__name__)
                return [obj.__name__.encode()]
            case CodeType():
                self.mentions.add(mentions_of([obj]))
                shape = obj.co_argcount, obj.co_posonlyargcount, obj.co_kwonlyargcount, obj.co_flags
                variables = obj.co_names, obj.co_varnames, obj.co_freevars, obj.co_cellvars
                return obj.co_code, obj.co_consts, obj.co_exceptiontable, repr((variables, shape)).encode()
            case pickle.PickleBuffer():  # NumPy gives an array's memory in one of these.
                return [xxh3_128(obj.raw()).digest()]
            case InputFile():
                stamp = ascii((obj.location, obj.size_bytes, obj.stamp)).encode()
                identity = self.digest(self._digester.contents.get(obj.location) or stamp)
                self.side_files[obj.name] = self.side_files.get(obj.name, b"") + identity
                return [obj.name]
            case Output():  # Where a task writes does not shape what it writes.
                return ()
        return self._reduced(obj)

    def _definition(self, obj: Any) -> Iterable[Any]:
        """Return what stands for a class or function: its name if a task imports it, or else its content."""
        if _is_importable(obj):
            return self._reference(obj.__module__, obj.__qualname__)
        if isinstance(obj, type):
            members = {
                name.encode(): value for name, value in vars(obj).items() if name not in _INCIDENTAL_MEMBERS
            }
            return type(obj), obj.__name__.encode(), obj.__bases__, members
        names = mentions_of(nested(obj.__code__)).variables
        used = {name.encode(): obj.__globals__[name] for name in sorted(names & obj.__globals__.keys())}
        cells = [_content_of(cell) for cell in obj.__closure__ or ()]
        # Libraries make the schemas of tools and prompts of these.
        described = (
            obj.__name__.encode(),
            str(obj.__doc__).encode(errors="surrogatepass"),
            _annotations_of(obj),
        )
        return obj.__code__, used, cells, obj.__defaults__, obj.__kwdefaults__, vars(obj), described

    def _reference(self, module: str, name: str) -> Iterable[Any]:
        """Return the name of something that a task imports, and note that it is mentioned.

        Its content counts through its module's source, or its package's files.
        """
        self.mentions.words.add(name)
        if not is_ours(module):
            self.mentions.attributes.add(name)
            self.mentions.words.add(module.partition(".")[0])
            self.mentions.variables.add(name.partition(".")[0])
            if module == "time":  # Its functions read the clock.
                self.mentions.modules.add("time")
        return [f"{module}:{name}".encode()]

    def _reduced(self, obj: Any) -> Iterable[Any]:
        """Return what a pickle would make an object from, without the fields that are incidental."""
        if name := sentinels.name_of(obj):
            # In the main program a sentinel may have a random name.
            return [type(obj), None if name.module == "__main__" else name]
        # A library's global random generator counts by name. Its state is digested among the settings.
        if module := generators.module_owning(obj):
            return [module.encode()]
        if type(obj).__module__ == "torch.storage":  # Its pickle has its address.
            return [str(getattr(obj, "dtype", "")).encode(), _bytes_of_storage(obj)]
        try:
            reduced = _reduce(obj, self._digester.pickler)
        except Exception:  # It is a connection or the like, which each task's own import makes.
            return [type(obj)]
        if isinstance(reduced, str):
            return self._reference(str(getattr(obj, "__module__", None)), reduced)
        maker, arguments, *rest = reduced
        # A reduction may end after any of these three.
        state, items, entries = (*rest, None, None, None)[:3]
        if maker is getattr:  # It is a bound method, which pickles as its object and its name.
            self.mentions.words.add(str(arguments[1]))
            self.mentions.attributes.add(str(arguments[1]))
            return arguments[0], str(arguments[1]).encode()
        if is_ours(str(type(obj).__module__)) and type(state) is dict:
            incidental = {"budget_bytes", *_INCIDENTAL_FIELDS.get(type(obj).__name__, ())}
            state = {key: value for key, value in state.items() if key not in incidental}
        if type(state) is dict:  # As bytes, attributes' names do not count as strings that it holds.
            state = {ascii(key).encode(): state[key] for key in state if key not in _INCIDENTAL_MEMBERS}
        return maker, arguments, state, list(items or ()), list(entries or ())


def _reduce(obj: Any, pickler: Pickler) -> Any:
    """Return what the pickler would reduce an object to, but for a generator its whole state."""
    reduced = NotImplemented if generators.is_generator(obj) else pickler.reducer_override(obj)
    if reduced is not NotImplemented:
        return reduced
    reducer = pickler.dispatch_table.get(type(obj)) or vars(copyreg)["dispatch_table"].get(type(obj))
    return reducer(obj) if reducer else obj.__reduce_ex__(pickle.HIGHEST_PROTOCOL)


def _bytes_of_storage(storage: Any) -> pickle.PickleBuffer:
    """Return the memory behind a PyTorch tensor."""
    torch = sys.modules["torch"]
    untyped = getattr(storage, "_untyped_storage", storage)
    return pickle.PickleBuffer(torch.empty(0, dtype=torch.uint8).set_(untyped.cpu()).numpy())


def _pickled_digest(container: object) -> tuple[bytes, list[object]]:
    """Return the digest of a large container's pickle, and what is in it that must be walked.

    Those are its definitions, which the pickle leaves out, and its strings that may be paths.
    """
    digest = xxh3_128()
    paths: dict[str, None] = {}
    beginnings = _beginnings_of_paths()
    apart: dict[int, tuple[int, object]] = {}  # by id, each with its number

    class Digesting(pickle.Pickler):
        """Writes a set in sorted order, and a number in place of whatever must be walked."""

        def persistent_id(self, obj: Any) -> object:
            """Return what to write in place of an object, or None to pickle it as usual."""
            if type(obj) is str:
                may_be_wanted = len(paths) < MOST_PATHS and ("." in obj or "/" in obj)
                if may_be_wanted and obj.lstrip("/").partition("/")[0] in beginnings:
                    paths[obj] = None
                return None
            if type(obj) in (set, frozenset):
                kinds = set(map(type, obj))
                if kinds <= {str} or kinds <= {int}:  # Any other set may not sort, and is walked.
                    return [type(obj).__name__, *sorted(obj)]
            elif not isinstance(obj, type | FunctionType | ModuleType):
                return None
            number, _ = apart.setdefault(id(obj), (len(apart), obj))
            return number

    if type(container) in (set, frozenset):
        container = sorted(container)  # type: ignore[call-overload]
    Digesting(SimpleNamespace(write=digest.update), pickle.HIGHEST_PROTOCOL).dump(container)
    return digest.digest(), [*paths, *(obj for _, obj in apart.values())]


def _beginnings_of_paths() -> set[str]:
    """Return the first components that a path to an existing file can have."""
    with suppress(OSError):
        return {".", "..", "~", *os.listdir("/"), *os.listdir()}
    return set()


def _is_importable(definition: Any) -> bool:
    """Return whether a task gets a class or function by importing it, and not by value."""
    found: Any = None if definition.__module__ == "__main__" else sys.modules.get(definition.__module__)
    for name in definition.__qualname__.split("."):
        found = getattr(found, name, None)
    # A type of compiled code has no other way to travel, even where its module does not show it.
    return found is definition or (isinstance(definition, type) and not definition.__flags__ & _HEAP_TYPE)


def _annotations_of(function: FunctionType) -> Any:
    with suppress(NameError):  # From Python 3.14 on, they are evaluated only now.
        return function.__annotations__
    return None


def _content_of(cell: Any) -> object:
    """Return what a closure's cell holds, or None if it is empty."""
    try:
        return cell.cell_contents
    except ValueError:
        return None
