"""All that the dashboard can ask of the master."""

import threading

from framework.net.client import Client
from framework.protocol.messages import Cancel, Watch
from framework.views import LAST_OUTPUT, ClusterView, Update

PATIENCE_S = 4.0  # longer than a failover


class MasterClient:
    """Passes the server's requests to the master, one at a time however many pages are open."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._turn = threading.Lock()

    def cluster(self, *, jobs: bool = True) -> ClusterView:
        """Return the view of the nodes, and of the jobs unless `jobs` is False."""
        with self._turn:
            return self._client.status(jobs=jobs, patience_s=PATIENCE_S)

    def job(self, job: str) -> Update | None:
        """Return a job with its attempts and the end of its output, or None if there is no such job."""
        with self._turn:
            return self._client.request(Watch(job, LAST_OUTPUT, attempts=True), PATIENCE_S).update

    def cancel(self, job: str) -> None:
        """Cancel a job. One that has ended, or is not known, is left as it is."""
        with self._turn:
            self._client.request(Cancel(job), PATIENCE_S)
