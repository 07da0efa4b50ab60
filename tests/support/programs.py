"""Running the product as a user would, and looking at what it leaves."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
REAL_DATA = ROOT.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(
    not REAL_DATA.is_dir(), reason="the public sample files are not beside the checkout"
)


def until(condition, timeout_s=60):
    """The first true value of `condition()`. The longer it takes, the less often it is tried."""
    started_at = time.monotonic()
    while True:
        with suppress(psutil.NoSuchProcess):  # one ended while it was being looked at, so look again
            if value := condition():
                return value
        waited_s = time.monotonic() - started_at
        assert waited_s < timeout_s, f"still false after {timeout_s} s"
        time.sleep(min(0.2, max(0.02, waited_s / 10)))


def write(path, content):
    """Text is dedented, so that a program can be written in place."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    return path


def python(*args, check=True, env=None, text=True, **options):
    command = [sys.executable, *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=text, env=os.environ | (env or {}), **options)
    assert not check or done.returncode == 0, done.stderr
    return done


def command(*args, **options):
    """`mapreduce ARGS`."""
    return python("-m", "mapreduce", *args, **options)


def parts(folder):
    """The bytes of each part of a complete output."""
    assert (Path(folder) / "_SUCCESS").exists()
    return {path.name: path.read_bytes() for path in sorted(Path(folder).glob("part-*"))}


def rows(folder):
    return [
        tuple(line.split("\t")) for part in parts(folder).values() for line in part.decode().split("\n")[:-1]
    ]


def status_after_ctrl_c(*arguments):
    """Run a Python program, interrupt it once it has printed "started", and return its exit status."""
    with subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as job:
        try:
            assert any(b"started" in line for line in job.stdout)
            job.send_signal(signal.SIGINT)
            return job.wait(30)
        finally:
            job.kill()
