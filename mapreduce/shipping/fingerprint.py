"""All that a stage's result depends on in a code bundle, as digests that are the same in every run.

The bundle's own bytes will not do: they hold other stages, line numbers, ids, and sets in any order. It is
read here without being run, so the bundle of an earlier job can be compared with this one's.
"""

import marshal
import re
from collections.abc import Iterable, Mapping
from itertools import chain
from types import CodeType
from typing import Any, NamedTuple

from xxhash import xxh3_128, xxh3_128_digest

from mapreduce.shipping.environment import READS_ARGUMENTS
from mapreduce.shipping.generators import GLOBALS
from mapreduce.shipping.reach import Names, names_in, statements
from mapreduce.shipping.symbolic import Global, Made, Reader
from mapreduce.shipping.unpacking import CodeBundle
from mapreduce.shipping.variables import ImportOnly

_ATOMS = (int, float, complex, bool, type(None), type(...))
# What says where a task writes or how much it may use, and not what it gives: classes and fields of ours.
_INCIDENTAL_CLASSES = {
    Global("mapreduce.storage.folder", "Folder"),
    Global("mapreduce.storage.bucket", "Bucket"),
    Global("mapreduce.storage.store.output", "StoreFolder"),
    Global("mapreduce.storage.store.derived", "Derived"),
}
_INCIDENTAL_FIELDS = {
    "Allowance": {"limit"},
    "FileFeed": {"settled"},
    "Tables": {"most_bytes"},
    "TextTables": {"most_bytes"},
    "Barrier": {"stages", "rest"},
    "Checkpoint": {"stages"},
}
_INCIDENTAL_MEMBERS = {"__firstlineno__", "__slotnames__", "_cloudpickle_submodules"}
_MANY = 16  # plain values, which are digested in one call
_OURS = ("mapreduce", "framework", "cloudpickle", "dill")
_SHELL_VARIABLE = re.compile(r"\$\{?(\w+)")


class Facet(NamedTuple):
    """One thing that can change."""

    what: str  # as the summary calls it
    module: str = ""  # It is a setting, which matters only to a task that has imported this.


class Fingerprint(NamedTuple):
    digests: dict[Facet, bytes]
    strings: set[str]

    def may_name(self, variable: str) -> bool:
        """One of the environment's, whole or by an end, as f"APP_{key}" and f"{prefix}_HOST" do."""
        cuts = [place for place, character in enumerate(variable) if character == "_"]
        ends = (end for cut in cuts for end in (variable[: cut + 1], variable[cut:]) if end != "_")
        return not self.strings.isdisjoint((variable, *ends))


class Fingerprinter:
    def __init__(self, bundle: CodeBundle, contents: Mapping[str, bytes]) -> None:
        """`contents` has what stands for some side files, by location. The others go by their stamps."""
        self._bundle, self._contents = bundle, contents
        self._pages: dict[int, tuple[list[Any], dict[str, Any]]] = {}

    def of(self, body: int, earlier: Iterable[int], bodies: int) -> Fingerprint:
        """`earlier` are the bodies that made its input, whose objects bring the code of their classes."""
        walk, digests = _Walk(self._contents), {}
        page, place = divmod(body, self._bundle.bodies_a_page)
        objects, named = self._page(page)
        item_classes = objects[min(self._bundle.bodies_a_page, bodies - body + place) :]
        digests[Facet("its code or options")] = walk.digest((objects[place], frozenset(item_classes)))
        digests[Facet("an earlier step")] = walk.digest([self._body(index) for index in earlier])
        digests[Facet("Python's -O")] = walk.digest(self._bundle.optimize)
        digests[Facet("the program's imports")] = walk.digest(self._bundle.imports)
        settings: dict[Facet, bytes] = {}
        for hook in self._bundle.hooks:
            if hook.shapes_result:
                facet = Facet(f"the program's {hook.what}", hook.module)
                settings[facet] = settings.get(facet, b"") + walk.digest(Reader(hook.pickled).load())
        digests |= self._modules(walk, named) | settings
        if walk.names.words.isdisjoint(READS_ARGUMENTS):
            digests.pop(Facet("the program's arguments", "sys"), None)
        strings = walk.names.strings
        in_commands = {name for text in strings if "$" in text for name in _SHELL_VARIABLE.findall(text)}
        return Fingerprint(walk.side_files | digests, strings | in_commands)

    def _page(self, page: int) -> tuple[list[Any], dict[str, Any]]:
        if page not in self._pages:
            reader = Reader(self._bundle.pages[page])
            self._pages[page] = reader.load(), reader.load()
        return self._pages[page]

    def _body(self, index: int) -> Any:
        page, place = divmod(index, self._bundle.bodies_a_page)
        return self._page(page)[0][place]

    def _modules(self, walk: "_Walk", named: dict[str, Any]) -> dict[Facet, bytes]:
        """What counts names more, until nothing is added."""
        names, modules = walk.names, self._bundle.modules
        found: dict[str, dict[tuple[int, Any], bytes]] = {name: {} for name in (*modules, "__main__")}
        while True:
            before = sum(map(len, found.values()))
            for name, module in modules.items():
                for number, statement in enumerate(statements(module.source)):
                    if (0, number) not in found[name] and statement.counts(name, names):
                        found[name][0, number] = statement.text.encode(errors="backslashreplace")
                        names.add(statement.names)
                for (kind, key), value in module.variables.items():
                    if (1, (kind, key)) not in found[name] and names.reaches(name, kind or key):
                        found[name][1, (kind, key)] = walk.digest((kind, key, _opened(value)))
            for name, definition in named.items():
                if names.finds_any or (names.unpickles and _may_be_data(definition)):
                    found["__main__"][1, name] = walk.digest(definition)
            if sum(map(len, found.values())) == before:
                break
        joined = {name: b"".join(own[key] for key in sorted(own)) for name, own in found.items() if own}
        return {Facet(f"the module {name}"): xxh3_128_digest(parts) for name, parts in joined.items()}


def is_generator_state(facet: Facet) -> bool:
    return facet.module in GLOBALS and facet.what.endswith(f"state of {facet.module}")


def _opened(value: bytes | ImportOnly) -> Any:
    if isinstance(value, bytes):
        return Reader(value).load()
    return value.kind, [(_opened(key), _opened(member)) for key, member in value.members.items()]


def _may_be_data(definition: Any) -> bool:
    match definition:
        case Made(maker=Global(name="_make_skeleton_class"), arguments=(_, _, bases, *_)):
            return Global("mapreduce.config", "Reducer") not in bases
        case Made(maker=Global(name="_make_skeleton_enum")):
            return True
    return False


class _Walk:
    def __init__(self, contents: Mapping[str, bytes]) -> None:
        self.names = Names()
        self.side_files: dict[Facet, bytes] = {}
        self._contents = contents
        self._open: dict[int, int] = {}  # what is being walked and how deep it lies, to notice cycles
        self._known: dict[int, tuple[object, bytes]] = {}

    def digest(self, obj: Any) -> bytes:
        kind = type(obj)
        if kind is str:
            self.names.strings.add(obj)
            return ascii(obj).encode()
        if kind in _ATOMS:
            return b"%x;" % obj if kind is int else f"{obj!r};".encode()
        if id(obj) in self._known:
            return self._known[id(obj)][1]
        if id(obj) in self._open:
            return b"cycle %d;" % (len(self._open) - self._open[id(obj)])
        self._open[id(obj)] = len(self._open)
        digest = xxh3_128(kind.__name__.encode())
        if kind in (bytes, bytearray):
            digest.update(obj)
        elif kind in (set, frozenset):  # Their order follows the hash seed.
            digest.update(b"".join(sorted(map(self.digest, obj))))
        elif len(parts := list(self._parts(obj))) > _MANY and set(map(type, parts)) <= {str, *_ATOMS}:
            self.names.strings.update(part for part in parts if type(part) is str)
            digest.update(marshal.dumps(parts, 2))  # Later versions depend on reference counts.
        else:
            for part in parts:
                digest.update(self.digest(part))
        del self._open[id(obj)]
        self._known[id(obj)] = obj, digest.digest()
        return digest.digest()

    def _parts(self, obj: Any) -> Iterable[Any]:
        match obj:
            case Made():
                return self._made(obj)
            case Global(module, name):
                self.names.words.add(name)
                if (package := module.partition(".")[0]) not in _OURS:
                    self.names.words.add(package)
                    self.names.variables.add(name.partition(".")[0])
                return [f"{module}:{name}"]
            case dict():
                return chain.from_iterable(obj.items())
            case CodeType():
                self.names.add(names_in(obj))
                shape = obj.co_argcount, obj.co_posonlyargcount, obj.co_kwonlyargcount, obj.co_flags
                variables = obj.co_names, obj.co_varnames, obj.co_freevars, obj.co_cellvars
                return obj.co_code, obj.co_consts, obj.co_exceptiontable, variables, shape
            case slice():
                return obj.start, obj.stop, obj.step
        return list(obj)

    def _made(self, made: Made) -> Iterable[Any]:
        maker, arguments, states = made.maker, made.arguments, made.states
        module, name = maker if isinstance(maker, Global) else ("", "")
        match module.partition(".")[0], name, arguments:
            case "marshal", "loads", (code,):
                return [marshal.loads(code)]
            case "_pickle", "loads", (bytes() as pickled,):
                return [Reader(pickled).load()]
            case "builtins", "getattr", (owner, str() as attribute):  # a method, which it has named
                self.names.words.add(attribute)
                return owner, attribute
            case "cloudpickle", "subimport", (imported,):
                self.names.add_module(imported)
            case "cloudpickle", "_make_function", (code, module_globals, *rest):
                arguments = code, module_globals.get("__package__"), rest
                states = [tuple(map(_without_incidental, state)) for _, state in states]
            case "cloudpickle", "_make_skeleton_class" | "_make_skeleton_enum", (*rest, _random_id, _):
                arguments = tuple(rest)
                states = [tuple(map(_without_incidental, state)) for _, state in states]
            case "mapreduce", "_local_function", (home, code, *rest):
                arguments = home, marshal.loads(code), rest
            case "mapreduce", "_arrive", (_address, *rest):
                arguments = tuple(rest)
            case "mapreduce", "InputFile", (file, location, size_bytes, stamp, *_):
                identity = self._contents.get(location) or (location, size_bytes, stamp)
                facet = Facet(f"the side file {file}")
                self.side_files[facet] = self.side_files.get(facet, b"") + self.digest(identity)
                return [file]
            case "mapreduce", _, _ if maker in _INCIDENTAL_CLASSES:
                return ()
            case "mapreduce", _, _:
                incidental = {"budget_bytes", *_INCIDENTAL_FIELDS.get(name, ())}
                states = [_without(state, incidental) for state in states]
        return maker, arguments, states, made.items


def _without_incidental(members: Any) -> Any:
    return _without(members, _INCIDENTAL_MEMBERS)


def _without(state: Any, keys: set[str]) -> Any:
    return {key: value for key, value in state.items() if key not in keys} if type(state) is dict else state
