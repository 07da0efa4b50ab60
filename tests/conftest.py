import fcntl
import functools
import gc
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import places
from tests.support.cluster import Cluster

settings.register_profile(
    "seeded",
    max_examples=50,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A runner in the background ignores SIGINT, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Otherwise each process that imports numpy starts threads, which spin for as long as the import takes.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

STAND_INS = Path(__file__).parent / "support" / "stand_ins"
_collected = {}  # the modules of `tests` by name, other than its packages


def pytest_addoption(parser):
    parser.addoption("--interpreted", action="store_true", help="make compile=False the default of jobs")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"s3", "sshd"} & set(item.fixturenames):
            item.add_marker("peers")
    items.sort(key=_may_use_shared_cluster)  # They come last, since even an idle cluster takes time.


def _may_use_shared_cluster(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    names = [value for value in parameters.values() if isinstance(value, str)]
    return "shared_cluster" in item.fixturenames or "cluster" in names or bool(parameters.get("on_cluster"))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Rewrite each module's assertions in only one of xdist's processes, which caches them for the rest.

    That is half the cost of collecting, so it is done even where PYTHONDONTWRITEBYTECODE is set.
    """
    if not isinstance(collector, pytest.Module):
        return (yield)
    with collector.path.open() as source, pytest.MonkeyPatch.context() as patch:
        fcntl.flock(source, fcntl.LOCK_EX)
        patch.setattr(sys, "dont_write_bytecode", False)
        return (yield)


def pytest_collection():
    gc.disable()  # Nearly all that collecting makes stays in use.


def pytest_collection_finish():
    for name, module in sys.modules.items():
        if name.startswith("tests.") and not hasattr(module, "__path__"):
            _collected[name] = module
    gc.freeze()  # Otherwise every full collection would go through all the libraries that tests import.
    gc.set_threshold(20_000)
    gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Leave each test only the modules of `tests` that it uses, since a job looks through them all."""
    own = item.module.__name__
    folder = own.rpartition(".")[0]
    used = _with_imports(own) | _with_imports(f"{folder}.conftest")
    for name, module in _collected.items():
        if name in used:
            sys.modules[name] = module
        else:
            sys.modules.pop(name, None)


@functools.cache
def _with_imports(name):
    """Return the names of a module of `tests`, if there is one, and of all that it imports from there."""
    if name not in _collected:
        return set()
    source = Path(_collected[name].__file__).read_text()
    imported = re.findall(r"^from (tests\.\S+) import", source, re.MULTILINE)
    return {name}.union(*map(_with_imports, imported))


@pytest.fixture(scope="session", autouse=True)
def stand_ins():
    """Put the modules of `STAND_INS` first on the path of every process that a test starts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(STAND_INS), prepend=os.pathsep)
        patch.syspath_prepend(STAND_INS)
        yield


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    """A folder for all the homes. `mktemp` lists its folder each time, which is slow once that is large."""
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def home(request, homes, monkeypatch):
    """Every test has a home of its own, and none of the developer's settings."""
    for name in [name for name in os.environ if name.startswith("MAPREDUCE_")]:
        monkeypatch.delenv(name)
    if request.config.getoption("interpreted") and not request.node.get_closest_marker("compiled"):
        monkeypatch.setenv("MAPREDUCE_COMPILE", "0")
    path = Path(tempfile.mkdtemp(dir=homes))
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


@pytest.fixture(scope="session")
def postgresql_url():
    from tests.support import postgresql

    if not shutil.which(postgresql.programs() / "initdb"):
        pytest.skip("needs PostgreSQL")
    with postgresql.serving() as url:
        yield url


@pytest.fixture
def s3():
    """A mock S3 server with one empty bucket, called `bucket`."""
    from tests.support.s3 import serving

    with serving() as s3:
        s3.backend.create_bucket("bucket", "us-east-1")
        yield s3


@pytest.fixture
def postgresql(postgresql_url, work):
    """Gives an empty database."""
    from tests.support.postgresql import Database

    with pytest.importorskip("psycopg").connect(postgresql_url, autocommit=True) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        yield Database(postgresql_url, connection)
