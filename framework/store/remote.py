"""A Link to a running cluster."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from framework.errors import ClusterError
from framework.messages import Call, Return
from framework.nodes.caller import PATIENCE_S, Caller, Unreachable
from framework.nodes.client import CONNECT_S, Client, NoMaster
from framework.store.messages import (
    MASTER,
    SERVICE,
    Absent,
    Change,
    Later,
    NoService,
    Put,
    Reply,
    Request,
    StoreError,
    decode_reply,
    encode,
)

SILENCE_S = 3.0  # before another holder is tried, or another master looked for
TAKEOVER_S = 30.0
RETRY_S = 0.05


def call(caller: Caller, address: str, request: Request, stopped: threading.Event | None = None) -> Reply:
    patience_s = PATIENCE_S if isinstance(request, Put) else SILENCE_S
    try:
        body = caller.ask(address, Call(SERVICE, encode(request)), stopped, patience_s)
    except Unreachable as error:
        raise Absent(f"the node at {address} {error}") from None
    assert isinstance(body, Return)
    return decode_reply(body.payload)


class ClusterLink:
    """For any number of threads."""

    def __init__(self, connect: Callable[[], Client]) -> None:
        self._connect = connect
        self._idle: deque[Client] = deque()

    def ask(self, address: str, request: Request, stopped: threading.Event | None = None) -> Reply:
        """With `stopped`, it waits for a master until that is set."""
        try:
            client = self._idle.pop()
        except IndexError:
            client = self._connect()
        try:
            if address == MASTER:
                return self._ask_master(client, request, stopped)
            return call(client.caller, address, request, stopped)
        finally:
            self._idle.append(client)

    def has_master(self, patience_s: float) -> bool:
        self._idle.append(client := self._connect())
        with suppress(ClusterError):
            return bool(client.status(jobs=False, patience_s=patience_s))
        return False

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _ask_master(self, client: Client, request: Request, stopped: threading.Event | None) -> Reply:
        """A task waits for a master for as long as its job does, but not for the store's majority."""
        waiting_since, unanswered = time.monotonic(), False
        problem = "The master is not ready to serve the store. Try again."
        while not (stopped and stopped.is_set()):
            try:
                if not client.master:
                    client.status(jobs=False, patience_s=1 if stopped or client.heard else CONNECT_S)
                if not isinstance(reply := call(client.caller, client.master or "", request, stopped), Later):
                    return reply
                problem = reply.reason or problem
            except Absent:
                unanswered = True
            except NoMaster as error:
                if not (stopped or client.heard):
                    raise StoreError(str(error)) from None
                problem = f"No master has answered for {TAKEOVER_S:g} s. Start one with `make master`."
                waiting_since = time.monotonic() if stopped else waiting_since
            except ClusterError as error:
                raise StoreError(str(error)) from None
            client.master = None
            if time.monotonic() - waiting_since > TAKEOVER_S:
                break
            time.sleep(RETRY_S)
        if unanswered and isinstance(request, Change):
            problem += (
                " A master may have made this change before it fell silent, so look before you repeat it."
            )
        raise NoService(problem)
