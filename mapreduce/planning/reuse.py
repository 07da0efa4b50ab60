"""Plans a job on the client so that its tasks can be kept, and can find those that earlier runs have kept.

A kept task is one whose result is saved. A later run takes that result if it resumes the job, or if the step
has `cache=True`. `Keeping` is what tasks are told for this. It has a `Lineage` for each stage's body: its
step, and the bodies that make its input. A division says which splits of an input each task got.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest, xxh3_128, xxh3_128_digest

from framework.errors import TaskError, sendable
from framework.plan import Read, Task
from mapreduce.errors import JobFailed
from mapreduce.formats.streams.source import Split
from mapreduce.options import RunOptions
from mapreduce.planning import divisions
from mapreduce.planning.descriptor import JobDescriptor
from mapreduce.planning.divisions import Division, Tasks
from mapreduce.planning.splits import divide, to_task
from mapreduce.planning.target import Target
from mapreduce.shipping.reuse.fingerprint import Scope
from mapreduce.shipping.reuse.keeping import Keeping, Lineage
from mapreduce.storage import local
from mapreduce.storage.inputs import InputFile
from mapreduce.tasks.reuse.cache import cache_size_bytes

# These are for cache=True. They are fixed, since otherwise adding a file would change every task.
CACHED_SPLIT_BYTES = 32 << 20
CACHED_PARTITIONS = 16


class EarlierRun(Struct, frozen=True):
    """The run of a job that is being resumed."""

    slots: int = 0  # the number of slots that its input was divided for
    hosts: Mapping[tuple[str, int], str] = {}  # the machine where each task finished, by stage and number


class Reuse:
    """Plans a job so that its tasks are the same as an earlier run's, and can be found by a later one."""

    def __init__(self, engine: Target, options: RunOptions, name: Callable[[], str]) -> None:
        self.keeping = Keeping(resumes=options.resume)
        self._is_trial = options.limit is not None
        # The folders that the job writes. They, or else the job's name, must be set before any stage is
        # added, since they identify the job.
        self.folders: list[str] = []
        self.find_earlier: Callable[[str], EarlierRun] = lambda identity: EarlierRun()
        self._engine, self._name = engine, name
        self._body_of: dict[str, int] = {}  # the index of each stage's body
        self._of_later_stages: list[int] = []  # the bodies of the stages that tasks will add
        self._divisions: dict[str, Division] = {}  # of each input
        self._earlier_numbers: dict[bytes, int] = {}  # each repeated task's old number, by its arguments

    @cached_property
    def _identity(self) -> str:
        """A digest of the folders that the job writes, which identifies it even if its code is mended."""
        return xxh3_64_hexdigest(ascii((os.getcwd(), sorted(self.folders) or self._name())).encode())

    @cached_property
    def _earlier(self) -> EarlierRun:
        return self.find_earlier(self._identity) if self.keeping.resumes else EarlierRun()

    @property
    def slots(self) -> int:
        """The slots to divide the input for. A task is only reused if it has the same share as before."""
        return self._earlier.slots or self._engine.slots()

    @cached_property
    def _earlier_divisions(self) -> dict[str, Division]:
        return divisions.load(self._identity) if self._earlier.slots else {}

    def divide(
        self,
        files: Sequence[InputFile],
        split_bytes: int,
        splittable: Callable[[InputFile], bool],
        *,
        balance: Callable[[Tasks], Tasks] = list,
        shareable: Callable[[InputFile], bool] = lambda file: False,
        split_size: int | str | None = None,
    ) -> Tasks:
        """Divide one input among tasks. A resumed run repeats the earlier tasks whose files are unchanged.

        Any other run divides it anew, and `balance` then evens the tasks out. That may also cut the files
        that are `shareable`. `split_size` is the user's option: once it has changed, no task is repeated.
        """
        input_number = len(self._divisions)
        name = f"{input_number} {split_size}"
        tasks: Tasks = []
        earlier_numbers: dict[int, int] = {}
        if earlier := self._earlier_divisions.get(name):
            tasks, earlier_numbers = divisions.divide_as_before(
                files,
                earlier,
                lambda others: divide(others, split_bytes, splittable),
                lambda file: splittable(file) or shareable(file),
            )
        if not earlier_numbers:
            tasks = balance(divide(files, split_bytes, splittable))
        if self._earlier.hosts:
            self._earlier_numbers |= {to_task(tasks[now]).args: then for now, then in earlier_numbers.items()}
        self._divisions[name] = divisions.division_of(tasks)
        return tasks

    def add_body(self, lineage: Lineage, stage: str | None, reads: Iterable[Read] = ()) -> None:
        """Note the next body of the job, with the earlier bodies that make its input.

        With no `stage`, tasks will add its stages, which follow from the body before it.
        """
        bodies, index = self.keeping.bodies, len(self.keeping.bodies)
        if stage is None:
            earlier = [index - 1] if index else []
            self._of_later_stages.append(index)
        else:
            self._body_of[stage] = index
            stages = [read.stage for read in reads if read.stage not in self.keeping.surveys]
            earlier = [self._body_of[name] for name in stages if name in self._body_of]
            # A stage that has no known body will be added by a task, so it may have any of those bodies.
            earlier += self._of_later_stages if len(earlier) < len(stages) else []
        bodies.append(replace(lineage, reads=tuple(earlier)))

    def placed(self, stage: str, tasks: Sequence[Task], *, is_cached: bool = False) -> tuple[Task, ...]:
        """Let each task prefer the machine that ran it before, since each has its own cache."""
        if not (is_cached or self._earlier.hosts) or len(workers := self._engine.hosts()) < 2:
            return tuple(tasks)

        def place(number: int, task: Task) -> Task:
            host = self._earlier.hosts.get((stage, self._earlier_numbers.get(task.args, number)))
            if is_cached and not task.near:  # The hash picks the same machine, whichever others have joined.
                name = task.key or b"%d" % number
                host = max(workers, key=lambda host: xxh3_64_intdigest(name + host.encode()))
            return replace(task, near=workers[host]) if host in workers else task

        return tuple(place(number, task) for number, task in enumerate(tasks))

    def finish(self, descriptor: JobDescriptor, inputs: Mapping[str, InputFile]) -> Keeping | None:
        """Return what tasks need in order to be kept, or None if the job is to keep nothing."""
        keeping = self.keeping
        try:
            is_off = not cache_size_bytes() and self._engine.shares_python
        except ValueError as error:
            raise JobFailed(f"{error}.") from None
        caches = any(body.is_cached for body in keeping.bodies)
        # The inline engine would have to pack the code only for this.
        if self._is_trial or ((is_off or self._engine.inline) and not (caches or keeping.resumes)):
            return None
        side_files = (inputs[location] for location in descriptor.side_files)
        # Side files are compared by content for a cache, or where their stamps might miss a change.
        files = [file for file in side_files if caches or not file.stamp.is_exact]
        keeping.contents = dict(zip((file.location for file in files), content_digests(files), strict=True))
        keeping.outputs = [os.path.abspath(os.path.expanduser(folder)) for folder in self.folders]
        here = os.getcwd()
        keeping.scope = Scope(inputs=frozenset(path for path in inputs if os.path.dirname(path) == here))
        keeping.name = sendable(self._name())
        descriptor.identity = keeping.identity = self._identity
        descriptor.slots = keeping.slots = self.slots
        if self._divisions:
            divisions.save(self._identity, self._divisions)
        if len(workers := self._engine.hosts()) > 1:
            descriptor.hosts = {worker: host for host, ids in workers.items() for worker in ids}
        return keeping


def by_splits(tasks: Tasks) -> list[Task]:
    """Return a task for each list of splits, with a key by which a later run finds it whatever its number."""
    made = map(to_task, tasks)
    return [replace(task, key=task.key or xxh3_128_digest(task.args)) for task in made]


def by_content(splits: Sequence[Split], *, numbered: bool = False) -> list[Task]:
    """Return a task for each split, with a key by which a later run finds it by its file's name and content.

    Unless they are `numbered`, their results must not depend on their places in the stage.
    """
    files = list({split.file.location: split.file for split in splits}.values())
    digests = dict(zip((file.location for file in files), content_digests(files), strict=True))

    def key(number: int, split: Split) -> bytes:
        file = replace(split.file, location="", stamp=None, near=())
        place = file, split.start, split.end, number if numbered else None
        return xxh3_128_digest(digests[split.file.location] + ascii(place).encode())

    return [replace(to_task([split]), key=key(number, split)) for number, split in enumerate(splits)]


def content_digests(files: Sequence[InputFile]) -> list[bytes]:
    """Return a digest of each file's content.

    A local file is read. For any other, its stamp (such as an ETag) stands for its content. If the stamp
    might miss a change, the digest is random, so that it never matches.
    """
    if len(files) < 2:
        return list(map(_content_digest, files))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(_content_digest, files))


def _content_digest(file: InputFile) -> bytes:
    if not isinstance(file.stamp, local.LocalStamp):
        if not file.stamp.is_exact:
            return os.urandom(16)
        return repr((file.location, file.size_bytes, file.stamp)).encode()
    digest, left = xxh3_128(b"%d" % os.access(file.location, os.X_OK)), file.size_bytes
    try:
        with local.open_unchanged(file) as stream:
            while chunk := stream.read(min(left, 1 << 20)):
                digest.update(chunk)
                left -= len(chunk)
    except TaskError as error:
        raise JobFailed(str(error)) from None
    return digest.digest()
