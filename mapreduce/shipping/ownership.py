"""Says whose a module is: ours, the user's, or neither, as an installed package's is."""

import sys

from mapreduce.shipping.installed import is_installed

# The packages that code of ours stands in for in this program, as it does for mrjob. Each has the source
# that a task runs in place of importing it.
STAND_INS: dict[str, str] = {}


def is_ours(module: str) -> bool:
    """Return whether a module is part of mapreduce, or of a package that mapreduce stands in for."""
    return module.partition(".")[0] in ("mapreduce", "framework", *STAND_INS)


def is_users(module: str) -> bool:
    """Return whether a module is the user's own, and the program has imported it."""
    if _is_installed_package(module.partition(".")[0]):
        return False  # An object that such a package lists as a module, like `torch.ops`, may name any file.
    path = getattr(sys.modules.get(module), "__file__", None)
    if module == "__main__" and not path:
        return True
    return isinstance(path, str) and not is_ours(module) and not is_installed(path)


def users_modules() -> list[str]:
    """Return those of the user's modules that the program has imported, other than the main one."""
    names = [name for name in list(sys.modules) if name != "__main__"]
    installed = set(filter(_is_installed_package, (name for name in names if "." not in name)))
    return [name for name in names if name.partition(".")[0] not in installed and is_users(name)]


def _is_installed_package(name: str) -> bool:
    path = getattr(sys.modules.get(name), "__file__", None)
    return isinstance(path, str) and is_installed(path)
