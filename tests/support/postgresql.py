"""A real PostgreSQL server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

PASSWORD = f"s3cret-{uuid.uuid4().hex[:6]}"  # It must be in no source, since that is sent with a job.


class Database:
    """Holds a database's URL, and the function that runs a statement in it."""

    def __init__(self, url, connection):
        self.url, self.run = url, connection.execute


def programs():
    """The folder of Debian's newest server. Elsewhere the programs must be on the path."""
    return max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=Path("initdb")).parent


@contextmanager
def serving():
    """Gives the URL of an empty database, whose user needs a password."""
    as_user = {"user": "nobody", "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket() as free:
        Path(folder, "password").write_text(PASSWORD)
        if as_user:  # The server refuses to run as root.
            shutil.chown(folder, "nobody")
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
        free.close()

        def run(program, *arguments):
            command = [programs() / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL, **as_user)

        run(
            "initdb",
            "-N",
            "-U",
            "tester",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--pwfile",
            f"{folder}/password",
        )
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        run("pg_ctl", "start", "-w", "-o", options, "-l", f"{folder}/log")
        try:
            yield f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
