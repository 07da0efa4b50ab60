"""A machine's home (MAPREDUCE_HOME), which holds the cluster's secret and one locked folder for each node."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from framework.errors import ClusterError
from framework.home.location import NODES, home_path
from framework.home.scratch import named_root
from framework.protocol.token import SECRET_BYTES
from framework.system.durability import flush_path, flush_to_drive
from framework.system.locks import lock, try_lock

CACHE_SETTING = "MAPREDUCE_CACHE_DIR"
CACHE_LAYOUT = 6  # It changes with the layout of blocks, frames and kept runs.
_CACHE = f"cache-{CACHE_LAYOUT}"
_FOLDER_NAMES = {"member": "keeper"}  # Existing homes have their journals under this name.


class NodeState(msgspec.Struct):
    """What a node remembers across restarts, in its folder's `node.json`."""

    id: str
    address: str = ""
    epoch: tuple[int, str] = (0, "")
    addresses: tuple[str, ...] = ()  # of the other nodes
    members: tuple[str, ...] = ()  # the ids of the masters and backups
    format: int = 2
    checksum: str = ""  # Format 1 has none.

    def digest(self) -> str:
        """Return the checksum of the other fields."""
        return xxh3_64_hexdigest(msgspec.json.encode(replace(self, checksum="")))


class NodeFolder:
    """One node's folder and its state, locked by one process at a time.

    A restarted node takes up the folder, and with it the id.
    """

    def __init__(self, path: Path, held: BinaryIO) -> None:
        self.path = path
        self.state = _read_state(path) or NodeState(os.urandom(3).hex())
        self._held = held

    def save(self) -> None:
        """Write the state to disk, durably."""
        self.state.checksum = self.state.digest()
        write_atomically(self.path / "node.json", msgspec.json.encode(self.state))

    def close(self) -> None:
        """Release the lock, so that another process can take up the folder."""
        self._held.close()


class Home:
    """The folder that MAPREDUCE_HOME names, or else this machine's default one.

    Where a method takes the `kind` of a node, that is "member" or "worker", or "*" for both.
    """

    def __init__(self) -> None:
        self.path = home_path()

    def folder(self, name: str) -> Path:
        """Return the subfolder of this name, which is made, for its owner only, if it is missing."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.path / name).mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise ClusterError(f"Cannot use {self.path}: {error.strerror}. Set MAPREDUCE_HOME.") from None
        return self.path / name

    def scratch_root(self, named: str | os.PathLike[str] | None = None) -> Path:
        """Return the folder in which to make scratch: the user's choice, or else one in the home.

        The default is not /tmp, since that is often held in memory.
        """
        return named_root(named) or self.folder("scratch")

    def cache(self, scratch_root: Path) -> Path:
        """Return the folder that holds the tasks which are kept for reuse.

        The tasks are moved there by a rename, so by default the folder is on the scratch's file system.
        """
        if named := os.environ.get(CACHE_SETTING):
            return Path(named).expanduser().absolute()
        with suppress(OSError):
            nearest = next(folder for folder in (self.path, *self.path.parents) if folder.exists())
            if scratch_root.stat().st_dev != nearest.stat().st_dev:
                return scratch_root.absolute() / f"mapreduce-{_CACHE}-{os.getuid()}"
        return self.path / _CACHE

    def earlier_caches(self) -> list[Path]:
        """Return the caches that earlier releases have left in the home, which this one cannot read."""
        caches = (self.path / f"cache-{layout}" for layout in range(1, CACHE_LAYOUT))
        return [cache for cache in caches if cache.exists()]

    def secret(self) -> bytes | None:
        """Return the cluster's secret, or None if this home has none yet."""
        path = self.path / "secret"
        try:
            secret = bytes.fromhex(path.read_text())
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            raise ClusterError(f"Cannot read the cluster's secret in {path}: {error}") from None
        if len(secret) != SECRET_BYTES:
            raise ClusterError(f"The cluster's secret in {path} is cut short. Delete it to make a new one.")
        return secret

    def ensure_secret(self) -> bytes:
        """Return the cluster's secret, after making one if this home has none."""
        with self._guard():
            secret = self.secret()
            if not secret:
                secret = os.urandom(SECRET_BYTES)
                self.set_secret(secret)
            return secret

    def set_secret(self, secret: bytes) -> None:
        """Store the cluster's secret, in place of any other."""
        write_atomically(self.path / "secret", secret.hex().encode())

    def claim(self, kind: str) -> NodeFolder:
        """Lock and return the first folder of this kind that no running node holds. It may be a new one."""
        with self._guard():
            for number in count():
                path = self.node_path(kind, number)
                path.mkdir(exist_ok=True)
                if held := try_lock(path / "lock"):
                    return NodeFolder(path, held)
        raise AssertionError

    @contextmanager
    def unclaimed(self, kind: str) -> Iterator[list[Path]]:
        """Give the folders of stopped nodes. No node starts until the `with` block ends."""
        with self._guard():
            yield [path for path in self.nodes(kind) if not _is_held(path)]

    def alive(self, kind: str = "*") -> bool:
        """Return whether a node of this kind is running in this home."""
        if not self.nodes(kind):
            return False
        with self._guard():
            return any(map(_is_held, self.nodes(kind)))

    def states(self, kind: str = "*") -> list[NodeState]:
        """Return the state that each node which has run here saved last."""
        return [state for path in self.nodes(kind) if (state := _read_state(path))]

    def addresses(self, kind: str = "*") -> tuple[str, ...]:
        """Return where this home's nodes listen or last listened, then the other nodes that they know."""
        states = self.states(kind)
        own = [state.address for state in states if state.address]
        others = [address for state in states for address in state.addresses]
        return tuple(dict.fromkeys(own + others))

    def node_path(self, kind: str, number: int) -> Path:
        """Return the path of a node's folder, which need not exist."""
        return self.path / NODES / f"{_FOLDER_NAMES.get(kind, kind)}-{number}"

    def nodes(self, kind: str) -> list[Path]:
        """Return the folders of the nodes of this kind, running or not."""
        return sorted(self.path.glob(f"{NODES}/{_FOLDER_NAMES.get(kind, kind)}-*"))

    def _guard(self) -> BinaryIO:
        """Take the lock under which the secret is made, and nodes' folders are claimed or examined.

        Looking at a node's own lock takes it for a moment, which must not turn a starting node away.
        """
        return lock(self.folder(NODES) / "lock")


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replace a file in one step, with one that only its owner can read."""
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    with open(temporary, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        if durable:
            file.flush()
            flush_to_drive(file.fileno())
    temporary.replace(path)
    if durable:
        flush_path(path.parent)


def _read_state(folder: Path) -> NodeState | None:
    """Return the state in a node's folder, or None if it has none. Raises ClusterError if it is damaged."""
    path = folder / "node.json"
    try:
        state = msgspec.json.decode(path.read_bytes(), type=NodeState)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ClusterError(f"{path} is damaged: {error}. Delete it.") from None
    # A file of format 1 has no checksum to compare.
    if state.format == 1 and not state.checksum:
        return replace(state, format=2)
    # A damaged id would count as one more member, which is away for ever.
    if state.checksum != state.digest():
        raise ClusterError(f"{path} is damaged: its checksum does not match. Delete it.")
    return state


def _is_held(folder: Path) -> bool:
    if held := try_lock(folder / "lock"):
        held.close()
    return held is None
