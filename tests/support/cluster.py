"""Real nodes, as processes of their own."""

import json
import os
import subprocess
import sys
from functools import cached_property

import psutil

from framework.net.client import Client, NoMaster
from framework.protocol.messages import GetStatus, Watch
from framework.protocol.token import Token
from tests.support.programs import command, until


class Node(subprocess.Popen):
    def __init__(self, arguments, log_path, **options):
        self.log_path = log_path
        with log_path.open("wb") as log:
            super().__init__(arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)

    def log(self):
        return self.log_path.read_text()

    def until_logged(self, text):
        until(lambda: text in self.log() or self.poll() is not None)
        assert text in self.log()
        return self

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True)


def ended(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(runs, processes))


class Cluster:
    def __init__(self, home, folder):
        self.home, self.folder = home, folder
        self.env = {"MAPREDUCE_HOME": str(home)}
        self.nodes = []
        self._client = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._hang_up()
        for node in self.nodes:
            node.kill()
            node.wait()
            print(f"--- {node.log_path.name}\n{node.log()[-6000:]}")  # shown if the test fails

    def start(self, kind, *flags, env=None, prefix=()):
        """Returns at once. The node's working folder holds none of the test's files."""
        arguments = [*prefix, sys.executable, "-m", "mapreduce", kind, *map(str, flags)]
        log_path = self.folder / f"{len(self.nodes)}-{kind}.log"
        self.nodes.append(Node(arguments, log_path, cwd=self.folder, env=os.environ | self.env | (env or {})))
        return self.nodes[-1]

    def up(self, workers=1, backups=0, slots=1):
        """Returns once all have joined."""
        self.master = self.start("master").until_logged("leading as master")
        self.workers = [self.start("worker", "--slots", slots) for _ in range(workers)]
        self.backups = [self.start("backup") for _ in range(backups)]
        self.until_status(lambda status: (len(status.workers), len(status.backups)) == (workers, backups))
        return self

    @cached_property
    def token(self):
        return command("token", env=self.env).stdout.strip()

    def status(self):
        """None while there is no master."""
        return (reply := self._ask(GetStatus())) and reply.cluster

    def job(self, job_id):
        """With its attempts."""
        return until(lambda: self._ask(Watch(job_id, attempts=True))).update.job

    def process_of(self, node_id):
        status = until(self.status)
        (pid,) = (
            node.pid for node in (status.master, *status.backups, *status.workers) if node.id == node_id
        )
        return next(node for node in self.nodes if node.pid == pid)

    def _ask(self, request):
        """The client is kept, since a new one costs a handshake with every node."""
        secret = bytes.fromhex((self.home / "secret").read_text())
        if not (self._client and self._client.token.secret == secret):
            self._hang_up()
            self._client = Client(Token(secret, ()), self._addresses)
        try:
            return self._client.request(request, patience_s=2)
        except NoMaster:
            self._hang_up()
            return None

    def _addresses(self):
        states = (json.loads(path.read_text()) for path in self.home.glob("nodes/*/node.json"))
        return [state["address"] for state in states if state["address"]]

    def _hang_up(self):
        if self._client:
            self._client.close()
            self._client = None

    def until_status(self, condition):
        return until(lambda: (status := self.status()) and condition(status) and status)
