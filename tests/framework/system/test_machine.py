"""What the framework takes from the machine that it runs on."""

import fcntl
import os
from types import SimpleNamespace

import pytest

from framework.home.folders import Home
from framework.home.scratch import Scratch
from framework.system import limits
from framework.system.durability import flush_path
from mapreduce.engines.local import LocalEngine
from tests.support.programs import write

GB = 1 << 30


def test_a_machine_keeps_its_home_when_its_name_changes_and_shares_it_with_no_other(tmp_path, monkeypatch):
    def home_of(machine, name):
        monkeypatch.setattr("framework.home.location.machine_id", lambda: machine)
        monkeypatch.setattr("socket.gethostname", lambda: name)
        return Home().path

    monkeypatch.delenv("MAPREDUCE_HOME")
    monkeypatch.setattr("platformdirs.user_state_path", lambda name: tmp_path / name)
    assert home_of("1", "laptop.local") == home_of("1", "dhcp-17") == tmp_path / "mapreduce/laptop.local"
    assert [home_of(*each).name for each in (("2", "server"), ("", "container"))] == ["server", "container"]


def test_only_the_scratch_of_this_machines_dead_processes_is_cleared(tmp_path, monkeypatch):
    ours = Scratch(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("framework.home.scratch.kernel_ids", lambda: {"another machine"})
        theirs = Scratch(tmp_path)
    ours._lock.close(), theirs._lock.close()  # Both locks now look free, as a distant machine's does.
    Scratch(tmp_path).remove()
    assert list(tmp_path.iterdir()) == [theirs.path]


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/system.slice/a.service",
            {
                "system.slice/cpu.max": "250000 100000",
                "system.slice/a.service/cpu.max": "max 100000",
                "system.slice/a.service/memory.max": str(GB),
            },
        ),
        (
            "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a",
            {
                "cpu/cpu.cfs_quota_us": "250000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": str(GB),
            },
        ),
    ],
    ids=["a systemd unit", "a container with cgroup v1"],
)
def test_default_slots_and_memory_fit_the_limits_of_the_cgroup(tmp_path, monkeypatch, own, files):
    for name, content in files.items():
        write(tmp_path / name, content)
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "OWN_CGROUPS", write(tmp_path / "own", own))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (limits.default_slots(), limits.usable_memory_bytes()) == (3, GB)
    engine = LocalEngine()
    engine.close()
    assert engine.task_memory_bytes() == GB // 3 // 2
    write(tmp_path / next(name for name in files if "memory" in name), str(GB // 2))
    assert limits.default_slots() == 2


def test_where_the_system_can_flush_the_drive_itself_that_is_asked_for(tmp_path, monkeypatch):
    calls = []
    macos = SimpleNamespace(
        F_FULLFSYNC=getattr(fcntl, "F_FULLFSYNC", 51), fcntl=lambda _, what: calls.append(what)
    )
    monkeypatch.setattr("framework.system.durability.fcntl", macos)
    flush_path(tmp_path)
    assert calls == [macos.F_FULLFSYNC]
