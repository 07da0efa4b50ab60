"""For the Makefile: compiles the core for the Python that runs this, unless it is up to date."""

import fcntl
import subprocess
import sys
import sysconfig
from pathlib import Path

import toolchain

folder, script = Path("mapreduce/core"), Path("setup.py")
core = folder / f"native{sysconfig.get_config_var('EXT_SUFFIX')}"


def is_stale() -> bool:
    sources = [script, *folder.glob("*.pyx"), *folder.glob("*.pxi")]
    return not core.exists() or core.stat().st_mtime < max(source.stat().st_mtime for source in sources)


def python_with_cython() -> Path:
    """In a folder of its own, so that the user's Python gains nothing and later builds need no network."""
    import tomllib

    tools = Path("build", f"tools-{sysconfig.get_config_var('SOABI')}")
    python, stamp = tools / "bin/python", tools / "has-tools"
    needs = tomllib.loads(Path("pyproject.toml").read_text())["build-system"]["requires"]
    if not (python.exists() and stamp.exists() and stamp.read_text() == repr(needs)):
        toolchain.make_venv(tools)
        if subprocess.call([python, *toolchain.PIP_INSTALL, *needs]):
            sys.exit(1)
        stamp.write_text(repr(needs))
    return python


# `make master` and `make worker` are often started together.
with script.open() as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    if is_stale():
        toolchain.check()
        print("Compiling the core", file=sys.stderr)
        sys.exit(
            subprocess.call([python_with_cython(), script, "--quiet", "build_ext", "--inplace", "--force"])
        )
