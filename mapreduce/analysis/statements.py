"""Which statements of the user's modules a task can depend on, found without running any.

A definition counts only if code that counts names it. Every other statement always counts, and so does
whatever a definition calls while its module is imported.
"""

import ast
import functools
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mapreduce.analysis.mentions import Mentions, mentions_of, nested

_INERT_DECORATORS = {
    *("dataclass", "total_ordering", "cache", "lru_cache", "cached_property", "contextmanager"),
    *("staticmethod", "classmethod", "property", "abstractmethod", "override", "final"),
}


@dataclass(frozen=True, eq=False)
class Statement:
    node: ast.stmt
    defines: tuple[str, ...] = ()  # If nothing, it always counts.
    has_effects: bool = False  # It counts even if nothing names it, since it calls something at import.

    @functools.cached_property
    def text(self) -> str:
        """Without its place, its comments or its layout."""
        return ast.dump(self.node)

    @functools.cached_property
    def mentions(self) -> Mentions:
        module = ast.fix_missing_locations(ast.Module([self.node], []))
        found = mentions_of(nested(compile(module, "", "exec", dont_inherit=True, optimize=0)))
        if isinstance(self.node, ast.ClassDef):
            found.words.update(str(keyword.arg) for keyword in self.node.keywords)
        return found

    def may_be_used(self, module: str, code: Mentions) -> bool:
        """Whether code that mentions this much may run it, or use what it defines."""
        if not self.defines or any(code.may_reach(module, name) for name in self.defines):
            return True
        if not isinstance(self.node, ast.ClassDef):
            return False
        is_data = not any(_last_name(base) == "Reducer" for base in self.node.bases)
        return self.node.name in code.strings or code.finds_subclasses or (is_data and code.unpickles)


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
                yield from _definition(node)


def _definition(node: ast.stmt) -> Iterator[Statement]:
    if defines := _defined_by(node):
        yield Statement(node, defines)
        yield from (Statement(ast.Expr(call), defines, has_effects=True) for call in _calls_at_import(node))
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        # Code that has the decorator's owner, as `render` is of `@render.register`, may have it called.
        owners = (
            ast.unparse(decorator).partition("(")[0].rpartition(".")[0] for decorator in node.decorator_list
        )
        yield Statement(node, (node.name, *filter(None, owners)), has_effects=True)
    else:
        yield Statement(node)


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
