import pytest

from tests.support.service import running_service


@pytest.fixture(autouse=True)
def inline(home, work, monkeypatch):
    monkeypatch.setenv("MAPREDUCE_CLUSTER", "inline")


@pytest.fixture
def service():
    with running_service() as running:
        yield running
