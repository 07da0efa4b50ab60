"""For the Makefile: makes .venv with the project and the extra that is named, or none for `run`."""

import fcntl
import subprocess
import sys
from pathlib import Path

import toolchain

extra = sys.argv[1]
folder, project = Path(".venv"), Path("pyproject.toml")
stamp, python = folder / f"has-{extra}", folder / "bin/python"

# `make master` and `make worker` are often started together, in a fresh clone.
with project.open() as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    if not stamp.exists() or stamp.stat().st_mtime < project.stat().st_mtime:
        toolchain.check()
        print(f"Installing into {folder}, once", file=sys.stderr)
        if not (folder / "bin/pip").exists():
            toolchain.make_venv(folder)
        wanted = "." if extra == "run" else f".[{extra}]"
        pip = [python, *toolchain.PIP_INSTALL, "--editable", wanted]
        compile_all = [python, "-m", "compileall", "-q", "mapreduce", "framework"]
        for command in (pip, compile_all):
            if subprocess.call(command) != 0:
                sys.exit(1)
        stamp.touch()
