"""For the Makefile: compiles those modules of the core that are stale, for the Python that runs this."""

import fcntl
import subprocess
import sys
import sysconfig
from pathlib import Path

import toolchain
from core_modules import modules, remove_orphans

script = Path("setup.py")


def python_with_cython() -> Path:
    """Return a Python that has the build's tools, installing them if need be.

    They have a folder of their own, so that the user's Python gains nothing and later builds need no network.
    """
    import tomllib

    tools = Path("build", f"tools-{sysconfig.get_config_var('SOABI')}")
    python, stamp = tools / "bin/python", tools / "has-tools"
    needs = tomllib.loads(Path("pyproject.toml").read_text())["build-system"]["requires"]
    if not (python.exists() and stamp.exists() and stamp.read_text() == repr(needs)):
        pip = toolchain.make_venv(tools)
        if subprocess.call([*pip, *needs]):
            sys.exit(1)
        stamp.write_text(repr(needs))
    return python


# `make master` and `make worker` are often started together.
with script.open() as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    remove_orphans()
    stale = [module.pyx.stem for module in modules() if not module.is_built()]
    if stale:
        toolchain.check()
        print(f"Compiling the core: {', '.join(stale)}", file=sys.stderr)
        sys.exit(subprocess.call([python_with_cython(), script, "--quiet", "build_ext", "--inplace"]))
