"""Talking to a dashboard as a program would, and jobs that give it something to show."""

import json
import os
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import parse_qs, urlsplit

from werkzeug.serving import make_server

from framework.errors import ClusterError
from framework.views import AttemptView, ClusterView, JobView, NodeView, StageView, Update
from framework.web.app import create_app
from mapreduce import submit
from mapreduce.config import Items, MapReduce

HOSTILE = (
    """<img src=x onerror="document.title='hacked'"></pre><script>document.title='hacked'</script>&amp;"""
)


class Api:
    def __init__(self, cluster):
        self.url = cluster.until_status(lambda status: status.master.dashboard).master.dashboard
        parts = urlsplit(self.url)
        self.host, self.port, (self.token,) = parts.hostname, parts.port, parse_qs(parts.query)["token"]
        self.origin = f"http://{parts.netloc}"

    def request(self, path, method="GET", headers=None):
        """Signed, unless headers are given."""
        headers = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
        with closing(HTTPConnection(self.host, self.port, timeout=60)) as connection:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def json(self, path):
        response = self.request(path)
        assert response.status == 200, response.text
        return json.loads(response.text)


def gated_job(gate, cluster=None):
    """Its one map task prints a line, and then runs until the file `gate` exists."""

    def wait_for_gate(key, value):
        print("at the gate", flush=True)
        while not os.path.exists(gate):
            time.sleep(0.02)
        return [(value, 1)]

    return submit(MapReduce(Items(["a"]), wait_for_gate, lambda key, values: sum(values)), cluster)


def made_up_job(id_="j", state="running", **more):
    """Three tasks in a row, of 10 s each."""
    start = time.time() - 30
    attempts = tuple(
        AttemptView(str(n), "map", n, "w1", start + 10 * n, start + 10 * (n + 1), "finished")
        for n in range(3)
    )
    fields = {"stages": (StageView("map", 4, 3, 0, 0, 0, "clean"),), "attempts": attempts} | more
    return JobView(id_, f"job {id_}", state, start, None if state == "running" else start + 30, **fields)


class MadeUpMaster:
    """Answers the dashboard with whatever a test has put in it."""

    def __init__(self):
        self.jobs, self.workers, self.output, self.store = [made_up_job()], (), "", {}
        self.answers, self.port = True, 0

    def url(self, path):
        return f"http://127.0.0.1:{self.port}{path}?token=token"

    def cluster(self, jobs=True):
        if not self.answers:
            raise ClusterError("No master answers.")
        gauges = dict.fromkeys(["store_files", "store_bytes", "store_files_short", "store_files_lost"], 0)
        master = NodeView("m", 1, "host", "127.0.0.1:1", gauges=gauges)
        return ClusterView(master, 1, (), self.workers, tuple(self.jobs), **self.store)

    def job(self, id_):
        view = next((view for view in self.cluster().jobs if view.id == id_), None)
        return view and Update(view, self.output.encode(), slots=sum(node.slots for node in self.workers))


@contextmanager
def made_up_master():
    master = MadeUpMaster()
    server = make_server("127.0.0.1", 0, create_app(master, "token"), threaded=True)
    master.port = server.port
    threading.Thread(target=server.serve_forever, args=[0.02]).start()
    try:
        yield master
    finally:
        server.shutdown()
