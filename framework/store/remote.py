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
    Later,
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
        self._heard = False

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
        started_at, problem = time.monotonic(), "The master is not ready to serve the store. Try again."
        while not (stopped and stopped.is_set()):
            try:
                if not client.master:
                    client.status(jobs=False, patience_s=1 if stopped or self._heard else CONNECT_S)
                self._heard = True
                if not isinstance(reply := call(client.caller, client.master or "", request, stopped), Later):
                    return reply
            except Absent:
                pass
            except NoMaster as error:
                if not (stopped or self._heard):
                    raise StoreError(str(error)) from None
                problem = f"No master has answered for {TAKEOVER_S:g} s. Start one with `make master`."
            except ClusterError as error:
                raise StoreError(str(error)) from None
            client.master = None
            if not stopped and time.monotonic() - started_at > TAKEOVER_S:
                break
            time.sleep(RETRY_S)
        raise StoreError(problem)
