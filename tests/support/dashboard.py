"""Talking to a dashboard as a program would, and jobs that give it something to show."""

import json
import os
import time
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import parse_qs, urlsplit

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
