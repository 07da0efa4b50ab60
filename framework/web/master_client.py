"""All that the dashboard can ask of the master."""

import threading

from framework.net.client import Client
from framework.protocol.messages import Cancel, Watch
from framework.views import LAST_OUTPUT, ClusterView, Update

PATIENCE_S = 4.0  # longer than a failover


class MasterClient:
    """One request at a time, however many pages are open."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._turn = threading.Lock()

    def cluster(self, *, jobs: bool = True) -> ClusterView:
        with self._turn:
            return self._client.status(jobs=jobs, patience_s=PATIENCE_S)

    def job(self, job: str) -> Update | None:
        with self._turn:
            return self._client.request(Watch(job, LAST_OUTPUT, attempts=True), PATIENCE_S).update

    def cancel(self, job: str) -> None:
        with self._turn:
            self._client.request(Cancel(job), PATIENCE_S)
