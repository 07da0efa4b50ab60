"""For the Makefile: makes .venv with the project and the extra that is named, or none for `run`."""

import fcntl
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import toolchain

extra = sys.argv[1]
folder, project = Path(".venv"), Path("pyproject.toml")
stamp, python = folder / f"has-{extra}", folder / "bin/python"


def requirements() -> list[str]:
    """Return what the project and the extra need, but for the project itself."""
    described = tomllib.loads(project.read_text())["project"]
    needs: list[str] = described["dependencies"]
    waiting = [] if extra == "run" else [f"mapreduce[{extra}]"]
    while waiting:
        need = waiting.pop()
        if own := re.fullmatch(r"mapreduce\[(.+)\]", need):
            for name in own[1].split(","):
                waiting += described["optional-dependencies"][name]
        else:
            needs.append(need)
    return needs


def install() -> None:
    """Install the project, which compiles the core, and meanwhile all that it needs. Exit if either fails."""
    pip = toolchain.make_venv(folder)
    # A second --quiet leaves only errors, since setuptools warns of every editable install.
    with subprocess.Popen([*pip, "--quiet", "--no-deps", "--editable", "."]) as building:
        has_failed = subprocess.call([*pip, "pip", *requirements()])
        subprocess.call([python, "-m", "compileall", "-q", "mapreduce", "framework"])
    if has_failed or building.returncode:
        sys.exit(1)


# `make master` and `make worker` are often started together, in a fresh clone.
with project.open() as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    if not stamp.exists() or stamp.stat().st_mtime < project.stat().st_mtime:
        toolchain.check()
        print(f"Installing into {folder}, once", file=sys.stderr)
        install()
        stamp.touch()
