"""What a resumed run takes from the way that the earlier one divided its input."""

from mapreduce.engines.local import LocalEngine
from mapreduce.options import RunOptions
from mapreduce.planning.descriptor import JobDescriptor
from mapreduce.planning.reuse import EarlierRun, Reuse, by_splits
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.local import LocalStamp


class ThreeMachines(LocalEngine):
    def hosts(self):
        return {host: (f"worker on {host}",) for host in "xyz"}


def plan(names, split_bytes=20):
    reuse = Reuse(ThreeMachines(inline=True), RunOptions(resume=True), lambda: "a job")
    reuse.find_earlier = lambda _: EarlierRun(1, {("map", number): "xyz"[number] for number in range(3)})
    files = [InputFile(name, name, 10, LocalStamp("host", 1, 2, 3)) for name in names]
    tasks = reuse.placed("map", by_splits(reuse.divide(files, split_bytes, lambda _: False)))
    reuse.finish(JobDescriptor(), {})
    return [(task.label[0], *task.near) for task in tasks]


def test_a_task_that_has_moved_prefers_the_machine_that_ran_it():
    plan("abcdef")
    assert plan("cdef") == [("c", "worker on y"), ("e", "worker on z")]


def test_a_damaged_division_is_not_used(home):
    plan("abcdef")
    assert len(plan("abcdef", split_bytes=60)) == 3
    (path,) = home.glob("divisions/*")
    path.write_bytes(path.read_bytes()[:-1] + b"\1")
    assert len(plan("abcdef", split_bytes=60)) == 1
