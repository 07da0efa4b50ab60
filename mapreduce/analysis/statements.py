"""Which statements of the user's modules a task can depend on, found without running any.

Such a statement is said to count. A definition counts only if it is named by code that itself counts. Every
other statement always counts, and so does whatever a definition calls while its module is imported.
"""

import ast
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mapreduce.analysis.mentions import Mentions, mentions_of, nested
from mapreduce.analysis.standard import is_standard

# Decorators that do nothing but shape what they decorate.
_INERT_DECORATORS = {
    *("dataclass", "total_ordering", "cache", "lru_cache", "cached_property", "contextmanager"),
    *("staticmethod", "classmethod", "property", "abstractmethod", "override", "final"),
}


@dataclass(frozen=True, eq=False)
class Statement:
    """One statement at a module's top level, or a part of one that counts separately."""

    node: ast.stmt
    defines: tuple[str, ...] = ()  # the names that it binds; one with none always counts
    has_effects: bool = False  # It counts even if nothing names it, since it calls something at import.

    @functools.cached_property
    def text(self) -> str:
        """The statement in a form that does not depend on its place, its comments or its layout."""
        return ast.dump(self.node)

    @functools.cached_property
    def mentions(self) -> Mentions:
        """What the statement mentions, with all the code that is nested in it."""
        module = ast.fix_missing_locations(ast.Module([self.node], []))
        found = mentions_of(nested(compile(module, "", "exec", dont_inherit=True, optimize=0)))
        if isinstance(self.node, ast.ClassDef):
            found.words.update(str(keyword.arg) for keyword in self.node.keywords)
        return found

    def may_be_used(self, module: str, code: Mentions) -> bool:
        """Return whether code that mentions this much may run the statement, or use what it defines."""
        if not self.defines or any(code.may_reach(module, name) for name in self.defines):
            return True
        if not isinstance(self.node, ast.ClassDef):
            return False
        # A class can also be found by its name in a string, as a subclass, or through a pickled instance.
        # A reducer's class is taken never to be in a pickle that the code reads.
        is_data = not any(_last_name(base) == "Reducer" for base in self.node.bases)
        return self.node.name in code.strings or code.finds_subclasses or (is_data and code.unpickles)


@functools.lru_cache(maxsize=256)
def statements(source: str) -> list[Statement]:
    """Return a module's statements, without those that run only when it is the main program."""
    return list(_statements(ast.parse(source).body))


def _statements(nodes: Iterable[ast.stmt]) -> Iterator[Statement]:
    """Yield the Statements for these nodes. An import is divided into one for each name that it binds."""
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
                    # Importing any other module than a standard one may have effects, so it always counts.
                    defines = (bound,) if _is_quiet(alias.name) else ()
                    yield Statement(ast.Import([alias]), defines)
            case ast.ImportFrom() if node.module != "__future__" and node.names[0].name != "*":
                for alias in node.names:
                    one = ast.ImportFrom(node.module, [alias], node.level)
                    yield Statement(one, (alias.asname or alias.name,))
                if node.level or not _is_quiet(node.module or ""):  # The import itself may have effects.
                    yield Statement(ast.Expr(ast.Constant(f"from {node.module}")))
            case _:
                yield from _definition(node)


def _definition(node: ast.stmt) -> Iterator[Statement]:
    """Yield a statement that is no import, and then each call that a definition makes at import."""
    if defines := _defined_by(node):
        yield Statement(node, defines)
        yield from (Statement(ast.Expr(call), defines, has_effects=True) for call in _calls_at_import(node))
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        # A decorator such as `@render.register` may store the function in its owner, `render`. So code that
        # names only the owner may still cause the function to be called.
        owners = map(_owner_of, node.decorator_list)
        yield Statement(node, (node.name, *filter(None, owners)), has_effects=True)
    else:
        yield Statement(node)


def _owner_of(decorator: ast.expr) -> str:
    """Return `app` for `@app.route("/")`, and an empty string for a decorator with a plain name."""
    dotted_name, _, _ = ast.unparse(decorator).partition("(")
    owner, _, _ = dotted_name.rpartition(".")
    return owner


def _is_quiet(module: str) -> bool:
    """Return whether importing a module certainly has no effect."""
    return is_standard(module) or module.partition(".")[0] == "mapreduce"


def _defined_by(node: ast.stmt) -> tuple[str, ...]:
    """Return the names that a statement binds, or none if it does more than bind them and make calls."""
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
    """Yield the outermost calls that a definition makes when it runs, apart from its decorators."""
    if isinstance(node, ast.Call):
        yield node
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        yield from _calls_at_import(node.args)
    elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
        if any(isinstance(part, ast.Call) for part in ast.walk(node)):
            # It is taken whole, since it may call its own variable.
            yield ast.Call(ast.Name("list", ast.Load()), [node], [])
    else:
        for child in ast.iter_child_nodes(node):
            if child not in getattr(node, "decorator_list", ()):
                yield from _calls_at_import(child)


def _last_name(node: ast.expr) -> str:
    """Return `b` for an expression such as `a.b`, `a.b(x)` or `b[x]`."""
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "attr", None) or getattr(node, "id", "")
