"""The store's commands, run in this process, and a look at the copies on disk."""

import random
from contextlib import closing
from pathlib import Path

from click.testing import CliRunner

from framework.errors import ClusterError
from framework.store.connect import open_store
from mapreduce.cli.commands import store as commands
from tests.support.programs import write


def fm(name, *arguments):
    """Returns stdout. Raises what the command would print as its error."""
    return _invoke(name, arguments).stdout_bytes


def stderr_of(name, *arguments):
    return _invoke(name, arguments).stderr


def _invoke(name, arguments):
    command = getattr(commands, "store_command" if name == "store" else name)
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    if result.exit_code:
        raise ClusterError(result.output)
    return result


def ls(*arguments):
    return fm("ls", *arguments).decode().splitlines()


def put(path, content):
    fm("store", write("to-store", content), path)


def noise(size_bytes, seed=0):
    return random.Random(seed).randbytes(size_bytes)


def holders(pattern):
    with closing(open_store()) as store:
        return {file.path: set(file.holders) for file in store.find(pattern)}


def copies(path):
    """The file on disk of each copy that the master knows, by its holder."""
    with closing(open_store()) as store:
        (file,) = store.find(path)
        return {worker: Path(store.holders[worker].folder, file.entry.blob) for worker in file.holders}


def on_disk(home):
    return sorted(home.glob("nodes/*/store-v1/*"))


def flip_a_byte(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        (byte,) = file.read(1)
        file.seek(offset)
        file.write(bytes([byte ^ 1]))
