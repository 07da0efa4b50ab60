"""Plans that are written by hand, with bodies that any worker can import."""

import os
import pickle
import time
from contextlib import closing, suppress
from functools import partial

from framework.plan import Plan, Read, Stage, Task
from mapreduce.engines import choose_engine
from mapreduce.planning.descriptor import JobDescriptor


def stage(name, tasks, body, *args, reads=(), **options):
    """Each of its tasks calls `body(*args, task)`."""
    body = pickle.dumps(partial(body, *args))
    return Stage(name, body, (Task(),) * tasks, tuple(map(Read, reads)), speculate=False, **options)


def run_plan(stages, cluster, scratch=None):
    """Returns the job's last view."""
    descriptor = JobDescriptor(engine="any").encode()
    plan = Plan(os.urandom(4).hex(), "by hand", stages, descriptor=descriptor, submitted_at=time.time())
    with closing(choose_engine(cluster, scratch)) as engine:
        engine.start(plan, lambda service, payload: b"")
        view = engine.follow(lambda update: None)
    assert view.state == "succeeded", view.error
    return view


def scatter(numbers, task):
    """Write each block's number to it, and say that 10 bytes were emitted."""
    for number in numbers:
        task.blocks.append(number, b"%d:%d" % (task.attempt.task, number))
    task.emitted_bytes = 10


def link(folder, task):
    """Link the task's blocks into a folder, and note how many bytes of freed blocks such links hold."""
    task.notes.append(str(task.assignment.linked_bytes))
    task.when_published = lambda path: os.link(path, f"{folder}/{task.attempt.stage}-{task.attempt.task}")


def relay(scratch, size_bytes, most_files, task):
    """Read the stages before, and write a block.

    Note how many files of blocks the scratch has, once they are few.
    """
    for stage in task.sources:
        assert sum(map(len, task.frames(stage))) == size_bytes * len(task.sources[stage])
    deadline = time.monotonic() + 5
    while (files := _count_blocks(scratch, size_bytes)) > most_files and time.monotonic() < deadline:
        time.sleep(0.02)
    task.notes.append(str(files))
    task.blocks.append(0, bytes(size_bytes))


def _count_blocks(scratch, size_bytes):
    files = 0
    for folder, _, names in os.walk(scratch):
        for name in () if folder.endswith(".scratch") else names:
            with suppress(FileNotFoundError):
                files += os.path.getsize(f"{folder}/{name}") >= size_bytes
    return files


def gather(stages, blocks, task):
    """Note the frames in this task's share of so many blocks."""
    width = blocks // task.stage_tasks
    share = range(task.attempt.task * width, (task.attempt.task + 1) * width)
    frames = [frame for stage in stages for frame in task.frames(stage, share)]
    task.notes.append(b" ".join(frames).decode())
