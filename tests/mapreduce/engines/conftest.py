import pytest

from tests.support.dask import DaskCluster
from tests.support.sshd import running_sshd


@pytest.fixture(scope="session")
def shared_sshd(tmp_path_factory):
    with running_sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture
def sshd(shared_sshd, monkeypatch):
    monkeypatch.setenv("PATH", shared_sshd.path)
    return shared_sshd


@pytest.fixture(scope="session")
def shared_dask(tmp_path_factory):
    """Two workers of two threads, for tests that harm neither."""
    with DaskCluster(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.workers = cluster.add_workers(2, threads=2)
        yield cluster


@pytest.fixture
def dask(tmp_path_factory):
    """A scheduler with no workers yet."""
    with DaskCluster(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster
