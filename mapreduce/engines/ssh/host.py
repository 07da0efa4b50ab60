"""The program that ssh starts on each host.

It runs one job's nodes in a home of their own, until standard input ends.
"""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from framework.errors import ClusterError
from framework.home.folders import CACHE_SETTING, Home
from framework.home.scratch import Scratch, named_root
from framework.net.addresses import EVERYWHERE, LOOPBACK, interface_towards, is_loopback, reachable_as
from framework.nodes.master import BackupNode, MasterNode
from framework.nodes.node import Node
from framework.nodes.worker import WorkerNode
from framework.protocol.messages import VERSION
from framework.protocol.token import Token
from framework.system.resources import SETTING as RESOURCES_SETTING
from mapreduce.engines.ssh.dialogue import Hello, Leading, Start, hear, say

SCRATCH_ROOT = Path("/var/tmp")  # /tmp is often held in memory.


def main() -> None:
    """Greet the client, and run the nodes that it asks for."""
    interface = _ssh_interface()
    say(Hello(VERSION, interface), sys.stdout.buffer)
    start = hear(sys.stdin.buffer)
    if not isinstance(start, Start):  # The client has gone.
        return
    if is_loopback(interface):  # This is the client's own machine, which the other hosts must reach too.
        interface = interface_towards(f"{other}:22" for other in start.interfaces)
    try:
        with ExitStack() as cleanup:
            scratch = Scratch(named_root(start.scratch) or SCRATCH_ROOT)
            cleanup.callback(scratch.remove)
            _move_home(scratch.path, start.secret)
            logging.disable()  # The nodes' log would bury the error that the client looks for on stderr.
            _serve(start, interface)
    except ClusterError as error:
        sys.exit(str(error))


def _ssh_interface() -> str:
    """Return the address at which ssh came in if it is IPv4, and otherwise one of this machine's."""
    match os.environ.get("SSH_CONNECTION", "").split():
        case [_, _, "::1", _]:
            return LOOPBACK
        case [_, _, address, _] if ":" not in address:
            return address
    return reachable_as(EVERYWHERE)


def _move_home(folder: Path, secret: bytes) -> None:
    """Make `folder` these nodes' home, since the user's own home may belong to a running cluster."""
    # The cache of tasks for reuse must outlast this home, which is deleted when the job ends.
    cache = Home().cache(folder.parent)
    staying = (RESOURCES_SETTING, "MAPREDUCE_CACHE_SIZE")
    for name in [name for name in os.environ if name.startswith("MAPREDUCE_") and name not in staying]:
        del os.environ[name]
    os.environ["MAPREDUCE_HOME"] = str(folder)
    os.environ[CACHE_SETTING] = str(cache)
    Home().set_secret(secret)


def _serve(start: Start, interface: str) -> None:
    """Run the nodes in threads, until one of them or the client ends."""
    ended, errors = threading.Event(), list[BaseException]()
    nodes: dict[Node, threading.Thread] = {}

    def spawn(work: Callable[[], object]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except BaseException as error:
                errors.append(error)
            ended.set()

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def launch(node: Node) -> None:
        nodes[node] = spawn(node)

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    spawn(lambda: os.read(0, 1))  # It returns when the client ends, however it ends.
    try:
        master_address = start.master
        if start.member == "master":
            leader = MasterNode(bind=interface, dashboard="off")
            launch(leader)
            while not (master_address or ended.is_set()):
                if leader.joined.wait(0.1):
                    master_address = leader.role.me.address
                    say(Leading(master_address), sys.stdout.buffer)
        if master_address:
            token = Token(start.secret, (master_address,)).text()
            if start.member == "backup":
                launch(BackupNode(bind=interface, join=token, dashboard="off"))
            launch(WorkerNode(bind=interface, join=token, slots=start.slots))
        ended.wait()
    finally:
        for node in nodes:
            node.stop()
        for thread in nodes.values():
            thread.join()
    if errors:
        raise errors[0]


if __name__ == "__main__":
    main()
