"""Where this machine's home is. A job asks before it starts its template, so this imports little."""

import os
import socket
from contextlib import suppress
from pathlib import Path

from framework.system.machine import machine_id

NODES = "nodes"  # the subfolder that has a folder for each node


def home_path() -> Path:
    """Return the folder that MAPREDUCE_HOME names, or else this machine's default one."""
    if named := os.environ.get("MAPREDUCE_HOME"):
        return Path(named).expanduser().absolute()
    return _default_path()


def has_had_nodes() -> bool:
    """Return whether a node may ever have run in the home."""
    return os.path.exists(home_path() / NODES)


def _default_path() -> Path:
    """Return this machine's own home, since a user's folder is often shared over NFS.

    It is named after the host. A link from the machine's id finds it again if the host is renamed.
    """
    import platformdirs

    homes, host = platformdirs.user_state_path("mapreduce"), socket.gethostname()
    if machine := machine_id():
        link = homes / f".machine-{machine}"
        with suppress(OSError):
            if not link.is_symlink():
                homes.mkdir(parents=True, exist_ok=True)
                link.symlink_to(host)
        with suppress(OSError):
            return homes / link.readlink()
    return homes / host
