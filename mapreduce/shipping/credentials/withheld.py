"""Keeps values that look like credentials out of a plan, since a cluster's journal stores the plan.

A task on the program's own machine asks the program for them. On any other it gets a stand-in, which fails
the job when it is used. No other value ever takes the place of one.

The vault holds those values in the program, and serves them over a local socket. The plan has a receipt for
each, with the vault's address and a digest of the value, called its check.
"""

import functools
import os
import pickle
import socket
import threading
from collections.abc import Collection
from contextlib import ExitStack, suppress
from typing import Any, NoReturn

from framework.errors import TaskError
from mapreduce.analysis.pure import is_data
from mapreduce.shipping.credentials.detection import is_secret


class Vault(ExitStack):
    """Holds what one job withholds, and serves it to tasks on the client's machine until it is closed."""

    def __init__(self, *, withholds: bool = False, passwords: Collection[str] = ()) -> None:
        super().__init__()
        self.withholds = withholds  # The embedded engine stores no plan, so it withholds nothing.
        self._passwords = passwords  # those of the databases that the job reads
        self.checks: dict[str | bytes, bytes] = {}  # the digest of each withheld value
        self._values: dict[str, Any] = {}  # what tasks may fetch, by its place in the program
        self._entered: set[int] = set()  # the ids of the containers that are being looked through

    def has_password(self, value: Any) -> bool:
        """Return whether a string, or plain data with strings in it, has the password of an input."""
        if not (self._passwords and is_data(value)):
            return False
        return any(password in str(value) for password in self._passwords)

    def guard(self, what: str, value: Any, *, name: str | None = None) -> Any:
        """Return a value as it may go in a plan, with a receipt in place of each credential in it.

        `what` is its place in the program, such as `config.TOKEN`. `name` helps to judge whether it is a
        credential, and is by default the last part of `what`.
        """
        if not self.withholds:
            return value
        if name is None:
            name = what.rpartition(".")[2]
        if type(value) in (dict, list, tuple) and is_data(value):
            return self._guard_members(what, value, name)
        if not is_secret(name, value):
            return value
        if value not in self.checks:
            self.checks[value] = check_of(value)
        return _Receipt(self.offer(what, value), what, self.checks[value])

    def _guard_members(self, what: str, container: Any, name: str) -> Any:
        """Return a copy of a dict, list or tuple, with each of its members guarded."""
        if id(container) in self._entered:  # It holds itself.
            return container
        self._entered.add(id(container))
        try:
            if isinstance(container, dict):
                return {key: self.guard(f"{what}.{key}", value) for key, value in container.items()}
            guarded = (self.guard(f"{what}[{n}]", value, name=name) for n, value in enumerate(container))
            return type(container)(guarded)
        finally:
            self._entered.remove(id(container))

    def offer(self, what: str, value: object) -> str:
        """Let tasks on this machine fetch a value. Return the address to ask at."""
        self._values[what] = value
        return self._address

    @functools.cached_property
    def _address(self) -> str:
        """The path of the socket that tasks ask at. Reading it for the first time starts the server."""
        import tempfile

        # Only this user can enter the folder, and only this machine can reach a socket in it.
        address = os.path.join(self.enter_context(tempfile.TemporaryDirectory(prefix="mapreduce-")), "vault")
        listener = self.enter_context(socket.socket(socket.AF_UNIX))
        with suppress(OSError):  # Its path may be too long. Tasks then fare as on another machine.
            listener.bind(address)
            listener.listen()
            threading.Thread(target=self._serve, args=(listener,), name="vault", daemon=True).start()
            self.callback(_wake, listener)
        return address

    def _serve(self, listener: socket.socket) -> None:
        """Send all the values to whoever connects, until the listener is shut down."""
        with suppress(OSError):
            while True:
                connection, _ = listener.accept()
                with connection, suppress(ConnectionError):
                    connection.sendall(pickle.dumps(self._values))


def _wake(listener: socket.socket) -> None:
    """Shut the listener down, which ends the thread that waits on it."""
    with suppress(OSError):
        listener.shutdown(socket.SHUT_RDWR)


@functools.cache
def fetch(address: str) -> dict[str, Any]:
    """In a task: return all that the program has withheld, or nothing if it is elsewhere or has ended."""
    with suppress(OSError, EOFError, pickle.UnpicklingError), socket.socket(socket.AF_UNIX) as connection:
        if os.stat(os.path.dirname(address)).st_uid == os.getuid():  # Otherwise another user could answer.
            connection.connect(address)
            with connection.makefile("rb") as stream:
                values: dict[str, Any] = pickle.load(stream)
                return values
    return {}


def check_of(value: str | bytes) -> bytes:
    """Return a digest by which a worker can compare its own value. It is slow, to deter guessing."""
    from hashlib import scrypt

    text = value if isinstance(value, bytes) else value.encode(errors="surrogatepass")
    return scrypt(text, salt=b"mapreduce withheld", n=1 << 13, r=8, p=1, dklen=8)


class _Receipt:
    """Travels in place of a withheld value, and becomes that value or a `StandIn` when it is loaded."""

    def __init__(self, address: str, what: str, check: bytes) -> None:
        self.address, self.what, self.check = address, what, check

    def __reduce__(self) -> Any:
        return _redeem, (self.address, self.what, self.check)


def _redeem(address: str, what: str, check: bytes) -> object:
    """In a task: return the withheld value if the program can be reached, or else a stand-in."""
    return fetch(address)[what] if what in fetch(address) else StandIn(what, check)


class StandIn:
    """Takes the place of a withheld value on another machine. Any use of it fails the job."""

    def __init__(self, what: str, check: bytes) -> None:
        self.what, self.check = what, check

    def _refuse(self, *_: object) -> NoReturn:
        raise TaskError(
            f"Job failed: its code uses {self.what}, which looks like a credential and so was not sent to "
            f"{os.uname().nodename}. If it is none, hold it in a variable or an attribute of your mapper or "
            "reducer. If it is one, read it from a variable of the worker's environment."
        )

    __getattr__ = __eq__ = __ne__ = __hash__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__ = _refuse
    __str__ = __repr__ = __format__ = __fspath__ = __bytes__ = __int__ = __float__ = __index__ = _refuse
    __len__ = __iter__ = __getitem__ = __contains__ = __add__ = __radd__ = __mod__ = __reduce_ex__ = _refuse
    __class__ = property(_refuse)  # `isinstance` reads this, and so fails the job too.


def is_stand_in_for(sent: Any, own: object) -> bool:
    """Return whether what was sent is a stand-in for this very value, which the worker has of its own."""
    return type(sent) is StandIn and type(own) in (str, bytes) and check_of(own) == sent.check  # type: ignore[arg-type]


def check_in(sent: object) -> bytes | None:
    """Return the digest of a withheld value given its receipt, or None for any other object."""
    return sent.check if type(sent) is _Receipt else None
