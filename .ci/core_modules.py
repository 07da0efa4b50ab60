"""Lists the compiled modules of the core, and tells whether a binary was built from the present sources.

Each binary has the digest of its sources compiled into it. Unlike a file's time, that stays right when a file
is copied, or is edited during a build. This file must not import Cython, which build_core.py may lack.
"""

import hashlib
import os
import re
import sysconfig
from dataclasses import dataclass
from pathlib import Path

CORE = Path("mapreduce/core")
SUFFIX: str = sysconfig.get_config_var("EXT_SUFFIX")
SANITIZERS = os.environ.get("MAPREDUCE_SANITIZE", "")  # such as address,undefined

_INCLUDE = re.compile(r"""^\s*include\s+["'](.+?)["']""", re.MULTILINE)
_CIMPORT = re.compile(r"^\s*(?:from\s+(\S+)\s+)?cimport\s+(\([^)]*\)|.*)", re.MULTILINE)


@dataclass(frozen=True)
class Module:
    """One compiled module. Its paths are relative to the project's root."""

    pyx: Path

    @property
    def name(self) -> str:
        return ".".join(self.pyx.with_suffix("").parts)

    @property
    def binary(self) -> Path:
        return self.pyx.with_suffix(SUFFIX)

    def sources(self) -> list[Path]:
        """Return the .pyx, its own .pxd, and every file of ours that those include or cimport in turn."""
        found: set[Path] = set()
        waiting = [self.pyx, self.pyx.with_suffix(".pxd")]
        while waiting:
            path = waiting.pop()
            if path not in found and path.is_file():
                found.add(path)
                waiting += _files_named_in(path)
        return sorted(found)

    def digest(self) -> str:
        """Return a digest of the module's sources and of how it is compiled."""
        digest = hashlib.sha256(SANITIZERS.encode())
        for path in [Path("setup.py"), *self.sources()]:
            digest.update(hashlib.sha256(path.read_bytes()).digest())
        return digest.hexdigest()

    def is_built(self, root: Path = Path()) -> bool:
        """Return whether the module's binary under `root` was compiled from its present sources."""
        binary = root / self.binary
        return binary.exists() and self.digest().encode() in binary.read_bytes()


def modules() -> list[Module]:
    """Return every compiled module, with the largest first, since that takes longest to build."""

    def own_bytes(module: Module) -> int:
        return sum(path.stat().st_size for path in module.sources() if path.suffix != ".pxd")

    return sorted(map(Module, CORE.rglob("*.pyx")), key=own_bytes, reverse=True)


def remove_orphans(root: Path = Path()) -> None:
    """Delete each binary under `root` whose .pyx is gone, since Python would still import it."""
    wanted = {root / module.binary for module in modules()}
    for binary in set((root / CORE).rglob(f"*{SUFFIX}")) - wanted:
        binary.unlink()


def _files_named_in(path: Path) -> list[Path]:
    """Return the files that a Cython file may include or cimport. Not all of them exist."""
    text = path.read_text(encoding="utf-8")
    files = [path.parent / name for name in _INCLUDE.findall(text)]
    for origin, names in _CIMPORT.findall(text):
        is_relative = origin.startswith(".")
        dots = len(origin) - len(origin.lstrip("."))
        base = path.parents[dots - 1] if is_relative else Path()
        base = base.joinpath(*origin.split("."))
        files.append(Path(f"{base}.pxd"))
        # In `cimport a.b` and `from a cimport b`, the name is that of a file too.
        files += [Path(f"{base.joinpath(*name.split('.'))}.pxd") for name in re.findall(r"[\w.]+", names)]
    return files
