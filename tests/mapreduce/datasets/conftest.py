import json
from pathlib import Path

import pytest

import mapreduce as mr


@pytest.fixture(autouse=True)
def inline(home, work, monkeypatch):
    """Jobs run in an empty folder, and in the test's own process unless it says otherwise."""
    monkeypatch.setenv("MAPREDUCE_CLUSTER", "inline")


@pytest.fixture
def three_slots(monkeypatch):
    """The keywords of a job that has three task processes, even on a machine with fewer cores."""
    monkeypatch.setattr("mapreduce.engines.default_slots", lambda: 3)
    return {"cluster": "local", "slots": 3}


@pytest.fixture(params=["one slot", "three slots"])
def slots(request, three_slots):
    """The keywords of a job."""
    return {"cluster": "inline"} if request.param == "one slot" else three_slots


class Outputs:
    """What one job has written for each of several datasets, as JSON Lines."""

    def __init__(self, datasets, **keywords):
        steps = [
            ds.write_jsonl(f"out/{number}", overwrite=True, run=False)
            for number, ds in enumerate(datasets.values())
        ]
        results = mr.mapreduce(steps, **keywords)
        self.stats, self.counters = results[0].stats, results[0].counters
        self.bytes = {
            name: b"".join(Path(part).read_bytes() for part in result.files)
            for name, result in zip(datasets, results, strict=True)
        }
        self.records = {name: list(map(json.loads, data.splitlines())) for name, data in self.bytes.items()}


@pytest.fixture(scope="session")
def run_together():
    """Runs a dict of datasets as one job, which costs far less than a job for each."""
    return Outputs
