"""The code that runs in task processes, and in the template: the clean interpreter that they fork from."""

import faulthandler
import gc
import os
import socket
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from msgspec.structs import replace

from framework.blocks import Block
from framework.executor.channel import Channel
from framework.executor.context import run_attempt
from framework.plan import Load, Location
from framework.protocol.orders import Use
from framework.system.groups import kill_group
from framework.system.limits import private_memory_bytes


def serve_template(descriptor: int, preload: Sequence[str]) -> NoReturn:
    """Run the template, which forks and reaps task processes at its parent's request.

    When the parent dies, however it dies, all the task processes are ended.
    """
    parent, children = Channel(socket.socket(fileno=descriptor)), set[int]()
    _preload(preload)
    with suppress(EOFError, OSError):
        while True:
            match parent.receive():
                case "fork", modules:
                    _preload(modules)
                    _, (channel, output), _, _ = socket.recv_fds(parent.socket, bufsize=1, maxfds=2)
                    if (pid := os.fork()) == 0:
                        parent.socket.close()
                        _serve_tasks(channel, output)
                    with suppress(OSError):
                        os.setpgid(pid, pid)  # The child does so too, since either may run first.
                    children.add(pid)
                    os.close(channel)
                    os.close(output)
                    parent.send(pid)
                case "reap", pid:
                    children.discard(pid)
                    kill_group(pid)
                    parent.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    for pid in children:
        kill_group(pid)
    for pid in children:
        os.waitpid(pid, 0)
    os._exit(0)


def _preload(modules: Sequence[str]) -> None:
    for module in modules:
        with suppress(ImportError):  # The task that needs it will say so.
            import_module(module)
    gc.freeze()  # Collections in the children then neither scan nor copy these pages.


def _serve_tasks(descriptor: int, output: int) -> NoReturn:
    """Run attempts in a new task process until its channel closes. What it prints goes to `output`."""
    try:
        os.setpgid(0, 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        os.set_inheritable(descriptor, False)
        sys.stdout, sys.stderr = (
            open(number, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
            for number in (1, 2)
        )
        faulthandler.enable()
        gc.enable()  # The template turned it off, to import faster.
        parent, pid = Channel(socket.socket(fileno=descriptor)), os.getpid()
        # A fork by the user's code must not keep the channel open: its closing is how a crash is seen.
        os.register_at_fork(after_in_child=parent.socket.close)
        site, environment = parent.receive()
        site = replace(site, may_crash=True)
        os.environ.update(environment)
        while os.getpid() == pid:  # A fork by the user's code must not go on to take attempts.
            outcome = run_attempt(parent.receive(), site, _Parent(parent))
            for stream in (sys.stdout, sys.stderr):
                with suppress(Exception):
                    stream.flush()
            parent.send(("done", outcome, private_memory_bytes()))
    except (EOFError, ConnectionError):
        pass  # The executor has finished with this process.
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


class _Parent:
    """Passes a task's progress, and its requests for blocks and services, on to the executor."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._turn = threading.Lock()  # A task may have several threads.

    def pull(self, sources: Sequence[Location], numbers: range, into: Path) -> list[Block]:
        # A range goes as its ends, since the user's program may have changed how ranges are pickled.
        blocks: list[Block] = self._request("pull", sources, numbers.start, numbers.stop, into)
        return blocks

    def call(self, service: str, payload: bytes) -> bytes:
        reply: bytes = self._request("call", service, payload)
        return reply

    def progress(self, done_bytes: int, load: Load) -> None:
        with self._turn:
            self._channel.send(("progress", done_bytes, load))

    def permits(self, use: Use) -> int | None:
        allowed: int | None = self._request("permits", use)
        return allowed

    def watch(self) -> None:
        self._request("watch")

    def _request(self, *request: object) -> Any:
        """Send a request and return its reply. A reply that is an exception is raised."""
        with self._turn:
            self._channel.send(request)
            reply = self._channel.receive()
        if isinstance(reply, BaseException):
            raise reply
        return reply
