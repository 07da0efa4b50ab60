"""What a build needs. If something is missing, one line says what to install. setup.py asks here too."""

import os
import shlex
import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

PIP_INSTALL = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]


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


def make_venv(folder: Path) -> None:
    """Make a virtual environment with pip, or exit with advice if this Python cannot."""
    import venv

    if not find_spec("ensurepip"):
        sys.exit("mapreduce needs Python's venv module: `apt install python3-venv`.")
    venv.create(folder, with_pip=True, symlinks=True)


if __name__ == "__main__":
    check()
