import gc
import os
import signal
import sys
import threading

import pytest
from hypothesis import HealthCheck, settings

from tests.support import places
from tests.support.cluster import Cluster

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A runner in the background ignores SIGINT, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"s3", "sshd"} & set(item.fixturenames):
            item.add_marker("peers")


def pytest_collection_finish():
    """Leave each test only its own module, since a job looks through all those of its program."""
    for name in [name for name in sys.modules if name.startswith("tests.") and ".test_" in name]:
        del sys.modules[name]
    gc.freeze()  # Otherwise every full collection would go through all the libraries that tests import.


@pytest.fixture(autouse=True, scope="module")
def _own_module(request):
    sys.modules[request.module.__name__] = request.module
    yield
    del sys.modules[request.module.__name__]


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test has a home of its own, and none of the developer's settings."""
    for name in [name for name in os.environ if name.startswith("MAPREDUCE_")]:
        monkeypatch.delenv(name)
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("MAPREDUCE_HOME", str(path))
    return path


@pytest.fixture
def work(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(
    params=[places.Disk, places.Mounted, places.Store, pytest.param(places.Bucket, marks=pytest.mark.peers)]
)
def place(request, work, monkeypatch):
    """An output folder on a disk, behind a URL, in the store and in a bucket."""
    monkeypatch.setattr("mapreduce.storage.bucket_commit.TURN_S", 0)
    with places.opened(request.param) as place:
        yield place


@pytest.fixture
def cluster(home, tmp_path_factory, monkeypatch):
    """No node runs until the test starts one. They share the test's home, so jobs find them by themselves."""
    before = set(threading.enumerate())
    with Cluster(home, tmp_path_factory.mktemp("nodes")) as cluster:
        yield cluster
    # A job that the test left running would dial its dead cluster for minutes, at every later test's cost.
    for thread in set(threading.enumerate()) - before:
        if thread.name.startswith("job-"):
            monkeypatch.setattr("mapreduce.engines.cluster.MASTERLESS_S", 0)
            thread.join(60)


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    """A master and two one-slot workers in another home, for tests that harm no node."""
    with Cluster(tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("nodes")) as cluster:
        yield cluster.up(workers=2)


@pytest.fixture(params=["inline", "local", "cluster"])
def engine(request):
    """A value for `cluster=`."""
    return request.getfixturevalue("shared_cluster").token if request.param == "cluster" else request.param
