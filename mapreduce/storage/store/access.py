"""How a job's client and its tasks reach the store."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from framework.errors import BlockLost, ClusterError, TaskError
from framework.executor.context import TaskContext
from framework.protocol.store_messages import SERVICE, Absent, Link, StoreError
from framework.store.client import Store
from framework.store.relay import RelayLink, pass_on
from framework.tracker.events import CLIENT
from mapreduce.errors import JobFailed
from mapreduce.storage.client import StorageClient

SCHEME = "store://"
CLIENT_SERVICE = "client's store"  # for tasks that do not run on the cluster that has the store

_links: dict[str, Link] = {}  # the connection to the store, for each job that this process has submitted


def url_of(path: str) -> str:
    """Return the URL of a path in the store."""
    return SCHEME + path.lstrip("/")


def path_in(url: str) -> str:
    """Return the path in the store that a URL names."""
    return "/" + url.removeprefix(SCHEME).lstrip("/")


def service_for(client: StorageClient) -> str:
    """Return the service through which the job's tasks will reach the store."""
    return SERVICE if client.on_cluster else CLIENT_SERVICE


@contextmanager
def on_client(client: StorageClient) -> Iterator[Store]:
    """Give the submitter the store of the job's cluster, or else the one in this machine's home.

    The store's errors fail the job.
    """
    from framework.store.connect import open_link

    if client.job not in _links:
        link = _links[client.job] = open_link(client.store_token)
        # The client relays the requests of tasks that cannot reach the store themselves.
        client.services[CLIENT_SERVICE] = partial(pass_on, link.ask)
        client.callback(lambda: _links.pop(client.job).close())
    store = Store(_links[client.job])
    try:
        yield store
    except ClusterError as error:
        raise JobFailed(str(error)) from None
    if store.warning:
        client.warnings.add(store.warning)


@contextmanager
def on_any_client(job: str, token: str | None) -> Iterator[Store]:
    """Give the store as `on_client` does, but also to a program that has only attached to the job."""
    from framework.store.connect import open_link

    if link := _links.get(job):
        yield Store(link)
    else:
        with closing(open_link(token)) as link:
            yield Store(link)


@contextmanager
def in_task(service: str, task: TaskContext) -> Iterator[Store]:
    """Give a task the store, by way of its worker or its client. Its errors fail the job."""
    here = task.site.address if service == SERVICE else ""
    store = Store(RelayLink(partial(task.call, service)), here, guard=_failing_the_job)
    try:
        with _failing_the_job():
            yield store
    finally:
        if store.remote_bytes:
            task.stats["store_bytes_fetched"] += store.remote_bytes


@contextmanager
def _failing_the_job() -> Iterator[None]:
    """Turn a StoreError into an error of the task, which the user's code cannot swallow."""
    try:
        yield
    except StoreError as error:
        reason = str(error)[0].lower() + str(error)[1:]
        if isinstance(error, Absent):  # The task is tried again, as when its client is out of reach.
            raise BlockLost(reason.removesuffix("."), (CLIENT,)) from None
        raise TaskError(f"Job failed: {reason}") from None
