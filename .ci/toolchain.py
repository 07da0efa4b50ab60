"""What a build needs. If something is missing, one line says what to install. setup.py asks here too."""

import os
import shlex
import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

_INSTALL = ["install", "--quiet", "--disable-pip-version-check"]


def check() -> None:
    """Exit with advice unless there is a C++ compiler, and Python has its headers."""
    compiler = shlex.split(os.environ.get("CXX") or sysconfig.get_config_var("CXX") or "c++")[0]
    if not shutil.which(compiler):
        sys.exit(
            f"mapreduce needs a C++ compiler, and found no {compiler}: "
            "`apt install g++`, `dnf install gcc-c++`, or `xcode-select --install` on a Mac."
        )
    if not os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")):
        sys.exit(
            "mapreduce needs Python's headers: `apt install python3-dev`, or `dnf install python3-devel`."
        )


def make_venv(folder: Path) -> list[str | Path]:
    """Make a virtual environment if need be, and return the command that installs packages into it.

    Exit with advice if this Python cannot.
    """
    import venv

    python = folder / "bin/python"
    if not (folder / "bin/pip").exists():
        if _has_pip_for_others():  # This spares the three seconds that it takes to install another.
            venv.create(folder, symlinks=True)
            return [sys.executable, "-m", "pip", "--python", python, *_INSTALL]
        if not find_spec("ensurepip"):
            sys.exit("mapreduce needs Python's venv module: `apt install python3-venv`.")
        venv.create(folder, with_pip=True, symlinks=True)
    return [python, "-m", "pip", *_INSTALL]


def _has_pip_for_others() -> bool:
    """Return whether this Python has a pip that is new enough to take `--python`."""
    if not find_spec("pip"):
        return False
    import pip

    return int(pip.__version__.partition(".")[0]) >= 23


if __name__ == "__main__":
    check()
