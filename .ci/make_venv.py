"""For the Makefile: makes .venv with the project and the extra that is named, or none for `run`."""

import fcntl
import subprocess
import sys
import venv
from pathlib import Path

extra = sys.argv[1]
folder, project = Path(".venv"), Path("pyproject.toml")
stamp, python = folder / f"has-{extra}", folder / "bin/python"

# `make master` and `make worker` are often started together, in a fresh clone.
with project.open() as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    if not stamp.exists() or stamp.stat().st_mtime < project.stat().st_mtime:
        print(f"Installing into {folder}, once", file=sys.stderr)
        if not (folder / "bin/pip").exists():
            venv.create(folder, with_pip=True, symlinks=True)
        wanted = "." if extra == "run" else f".[{extra}]"
        pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", wanted]
        if subprocess.call(pip) or subprocess.call(
            [python, "-m", "compileall", "-q", "mapreduce", "framework"]
        ):
            sys.exit(1)
        stamp.touch()
