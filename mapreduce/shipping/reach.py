"""Which statements of the user's modules a task can depend on, found without running any.

A definition counts only if code that counts names it. Every other statement always counts, and so does
whatever a definition calls while its module is imported.
"""

import ast
import dis
import functools
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType

from mapreduce.shipping.modules import nested, strings_in

# Code with one of these may come by any definition without naming it.
_FINDS_ANY = {"globals", "eval", "exec", "__import__"}
_FINDS_ANY_BY_ATTRIBUTE = {"modules", "import_module", "__globals__", "f_globals", "getmodule"}
_FINDS_ATTRIBUTES = {"getattr", "vars", "__dict__", "attrgetter", "methodcaller", "getmembers"}
_FINDS_SUBCLASSES = {"__subclasses__", "__init_subclass__", "metaclass"}
_FIELD_ATTRIBUTE = re.compile(r"\.(\w+)")  # as in "{settings.LIMIT}".format(...)
_UNPICKLES = {"pickle", "_pickle", "cloudpickle", "dill", "joblib", "torch", "read_pickle", "Pickle"}
_INERT_DECORATORS = {
    *("dataclass", "total_ordering", "cache", "lru_cache", "cached_property", "contextmanager"),
    *("staticmethod", "classmethod", "property", "abstractmethod", "override", "final"),
}


@dataclass
class Names:
    """What some code and data mention."""

    variables: set[str] = field(default_factory=set)  # global or imported
    words: set[str] = field(default_factory=set)  # those, attributes and the names of modules
    strings: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)  # the last names of what may be held as a module object

    def add(self, other: "Names") -> None:
        for name, found in vars(other).items():
            vars(self)[name] |= found

    def add_module(self, name: str) -> None:
        self.modules.update(name.split("."))
        self.words.update(name.split("."))

    @property
    def finds_any(self) -> bool:
        return bool(self.variables & _FINDS_ANY or self.words & _FINDS_ANY_BY_ATTRIBUTE)

    @property
    def unpickles(self) -> bool:
        """A pickle that is read from a file may name any class."""
        return bool(self.words & _UNPICKLES)

    def reaches(self, module: str, name: str) -> bool:
        is_special = name.startswith("__") and name != "__doc__"
        return name in self.variables or is_special or self.finds_any or self._has_attribute(module, name)

    def _has_attribute(self, module: str, name: str) -> bool:
        """Whether it may hold the module, by itself or as in `package.module`, and ask it for that."""
        package, _, last = module.rpartition(".")
        is_held = last in self.modules or (bool(package) and self._has_attribute(package, last))
        return is_held and (name in self.words or bool(self.words & _FINDS_ATTRIBUTES))


def names_in(top: CodeType) -> Names:
    names = Names()
    for code in nested(top):
        names.words.update(word for name in code.co_names for word in name.split("."))
        names.strings.update(strings_in(code))
        members = None
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS", "IMPORT_FROM"):
                names.variables.add(step.argval)
            elif step.opname == "LOAD_CONST":
                members = step.argval
            elif step.opname == "IMPORT_NAME":
                names.modules.update(members or step.argval.split("."))
    for template in (text for text in names.strings if "{" in text):
        names.words.update(_FIELD_ATTRIBUTE.findall(template))
    return names


@dataclass(frozen=True, eq=False)
class Statement:
    node: ast.stmt
    defines: tuple[str, ...] = ()  # If nothing, it always counts.

    @functools.cached_property
    def text(self) -> str:
        """Without its place, its comments or its layout."""
        return ast.dump(self.node)

    @functools.cached_property
    def names(self) -> Names:
        module = ast.fix_missing_locations(ast.Module([self.node], []))
        names = names_in(compile(module, "", "exec", dont_inherit=True, optimize=0))
        if isinstance(self.node, ast.ClassDef):
            names.words.update(str(keyword.arg) for keyword in self.node.keywords)
        return names

    def counts(self, module: str, names: Names) -> bool:
        if not self.defines or any(names.reaches(module, name) for name in self.defines):
            return True
        if not isinstance(self.node, ast.ClassDef):
            return False
        is_data = not any(_last_name(base) == "Reducer" for base in self.node.bases)
        is_hinted = self.node.name in names.strings
        return is_hinted or bool(names.words & _FINDS_SUBCLASSES) or (is_data and names.unpickles)


@functools.lru_cache(maxsize=256)
def statements(source: str) -> list[Statement]:
    return list(_statements(ast.parse(source).body))


def _statements(nodes: Iterable[ast.stmt]) -> Iterator[Statement]:
    for node in nodes:
        match node:
            case ast.Pass():
                pass
            case ast.Expr(value=ast.Constant()):
                yield Statement(node, ("__doc__",))
            case ast.If() if ast.unparse(node.test) == "__name__ == '__main__'":
                yield from _statements(node.orelse)
            case ast.Import():
                for alias in node.names:
                    bound = alias.asname or alias.name.partition(".")[0]
                    yield Statement(ast.Import([alias]), (bound,) if _is_standard(alias.name) else ())
            case ast.ImportFrom() if node.module != "__future__" and node.names[0].name != "*":
                for alias in node.names:
                    one = ast.ImportFrom(node.module, [alias], node.level)
                    yield Statement(one, (alias.asname or alias.name,))
                if node.level or not _is_standard(node.module or ""):  # The import itself may have effects.
                    yield Statement(ast.Expr(ast.Constant(f"from {node.module}")))
            case _:
                yield Statement(node, defines := _defined_by(node))
                yield from (Statement(ast.Expr(call)) for call in _calls_at_import(node) if defines)


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in (*sys.stdlib_module_names, "mapreduce")


def _defined_by(node: ast.stmt) -> tuple[str, ...]:
    """The names that it binds, if it does nothing else, apart from its calls."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            is_inert = all(_last_name(decorator) in _INERT_DECORATORS for decorator in node.decorator_list)
            if isinstance(node, ast.ClassDef):
                members = (member for member in node.body if not isinstance(member, ast.Pass | ast.Expr))
                is_inert = is_inert and not node.keywords and all(map(_defined_by, members))
            return (node.name,) if is_inert else ()
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return () if any(isinstance(part, ast.NamedExpr) for part in ast.walk(node)) else (name,)
    return ()


def _calls_at_import(node: ast.AST) -> Iterator[ast.Call]:
    if isinstance(node, ast.Call):
        yield node
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        yield from _calls_at_import(node.args)
    elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
        if any(isinstance(part, ast.Call) for part in ast.walk(node)):
            yield ast.Call(node, [], [])  # whole, since what it calls may be its own variable
    else:
        for child in ast.iter_child_nodes(node):
            if child not in getattr(node, "decorator_list", ()):
                yield from _calls_at_import(child)


def _last_name(node: ast.expr) -> str:
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "attr", None) or getattr(node, "id", "")
