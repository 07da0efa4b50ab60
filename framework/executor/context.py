"""What a task's body is given, and how it is run."""

import errno
import pickle
import shutil
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import dropwhile
from pathlib import Path
from typing import Protocol, TypeVar, cast

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from framework.blocks import Block, BlockWriter, frames_of, locate_range
from framework.errors import (
    DISK_FULL,
    BlockLost,
    Restart,
    ScratchDamaged,
    ScratchFull,
    TaskError,
    TaskKilled,
    WorkerFault,
    sendable,
)
from framework.executor.spills import Spills
from framework.executor.trail import read_trail
from framework.home.scratch import SETTING, explain_damage, explain_unwritable
from framework.plan import (
    CALLS,
    MAX_NOTES,
    RETRIES,
    Assignment,
    Attempt,
    Calls,
    Evidence,
    Failure,
    HotKey,
    Interruption,
    Load,
    Location,
    Metrics,
    Rerun,
    TaskResult,
)
from framework.protocol.orders import Use

EMBEDDED = "local"  # the name and address of the embedded engine's one worker
PROGRESS_EVERY_S = 0.2
MAX_REASON_CHARS = 20_000
MAX_COUNT = 1 << 63  # what a message can hold
_ALL = slice(None)
_T = TypeVar("_T")
# These errors are the machine's fault, even when they pass through the user's code.
_MACHINE = (*DISK_FULL, errno.EROFS, errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class ProcessMemo:
    """What tasks leave for later ones in their process: at most one object of each class."""

    def __init__(self) -> None:
        self._objects: dict[type, object] = {}

    def find(self, kind: type[_T]) -> _T | None:
        """Return the object of this class, or None if no task has made it."""
        return cast(_T | None, self._objects.get(kind))

    def get(self, kind: type[_T], make: Callable[[], _T] | None = None) -> _T:
        """Return the object of this class. The first time, it is made by `make` or by the class itself."""
        if kind not in self._objects:
            self._objects[kind] = (make or kind)()
        return cast(_T, self._objects[kind])


class Site(msgspec.Struct, frozen=True):
    """What all the attempts of one job share on one worker."""

    worker: str
    address: str
    folder: Path  # holds each attempt's blocks under its id, and lasts as long as the job
    shared: bytes  # the job's `Plan.shared`
    cache: Path | None = None  # where this machine keeps the work of earlier jobs
    may_crash: bool = False  # Attempts run in task processes, so one that dies is tried again.
    memo: ProcessMemo = msgspec.field(default_factory=ProcessMemo)


class Host(Protocol):
    """What a task cannot do for itself, having no sockets."""

    def pull(self, sources: Sequence[Location], numbers: range, into: Path) -> list[Block]:
        """Bring each source's blocks with these numbers within reach, and return those that are not empty.

        Copies are put at `into`. The blocks of one source come in ascending number.
        """

    def call(self, service: str, payload: bytes) -> bytes:
        """Send a request to a service of the worker or of the job's client, and return the reply."""

    def progress(self, done_bytes: int, load: Load) -> None:
        """Report how far the task has come."""

    def permits(self, use: Use) -> int | None:
        """Report the task's use of permits, and return how many it has, or None if it is to wind down."""

    def watch(self) -> None:
        """Have the task's process ended if it passes the deadline in its trail."""


class TaskContext:
    """All that a task's body can use: its arguments, its input blocks, its scratch and its metrics."""

    def __init__(self, assignment: Assignment, site: Site, host: Host) -> None:
        self.assignment, self.attempt = assignment, assignment.attempt
        self.args, self.key = assignment.args, assignment.key
        self.stage_tasks = assignment.tasks  # how many tasks its stage has
        self.ways = assignment.ways or 1  # with an aligned read, how many tasks share the one that is read
        self.earlier = assignment.earlier  # the metrics of all the stages that this one follows from
        self.demand = assignment.demand
        self.site = site
        self.pull, self.call, self.permits, self.watch = host.pull, host.call, host.permits, host.watch
        self.counters: Counter[str] = Counter()
        self.stats: Counter[str] = Counter()
        self.notes: list[str] = []
        self.profile: dict[str, float] = {}
        self.agreed: dict[str, bytes] = {}  # findings for later stages, which count only if all tasks agree
        self.emitted_bytes = 0
        self.skipped: Counter[int] = Counter()  # bad records, by step
        self.calls: Counter[Calls] = Counter()  # the records that the user's functions got, in each way
        self.reruns: list[Rerun] = []  # why it was run, if the job had asked to reuse an earlier task
        self.depends_on_number = False  # whether its result depends on the task's number in its stage
        self.side_effect = ""  # something that the task did outside its result, which reuse would not repeat
        self.evidence: Evidence | None = None  # sent with the failure, if the task fails
        self.fetched: dict[tuple[str, str, range], list[Block]] = {}  # by stage, attempt and numbers
        restarts = len(assignment.interruptions)
        # It differs for each process that runs the attempt, and so can begin the names of staged files.
        self.run_id = f"{self.attempt.id}r{restarts}" if restarts else self.attempt.id
        self.scratch = scratch_of(site, self.attempt.id)
        self.scratch.mkdir()
        self.spills = Spills(self.scratch)
        self.blocks = BlockWriter(self.scratch)
        self.cleanup = ExitStack()  # It is closed as soon as the body has ended, however that ends.
        self.sources = assignment.sources
        self.when_published: Callable[[Path], None] | None = None  # called with the finished file of blocks
        self._host = host
        self._pulls = 0
        self._done_bytes = 0
        self._piece_bytes = self._piece_done_bytes = 0  # of the piece of input that it is working through
        self._pairs = 0
        self._hot_keys: tuple[HotKey, ...] = ()
        self._progress_at = time.monotonic()

    def fetch(
        self, stage: str, number: int | range = 0, *, own: bool = False, tasks: slice = _ALL
    ) -> list[Block]:
        """Return blocks from each task of that stage that this task reads, in task order.

        Given one number, each task gives that block, even if it is empty. Given a range, each gives those of
        its blocks that are not empty, in ascending number. With `own`, only the task that has the same number
        as this one gives any, and with `tasks` only that run of them.
        """
        numbers = number if isinstance(number, range) else range(number, number + 1)
        if numbers.step != 1:
            raise ValueError(f"blocks are fetched in runs, and {numbers} has gaps")
        sources = self.sources[stage][tasks]
        if not (numbers and sources):
            return []
        if own and len(sources) > 1:  # A single source needs no choosing, as after an aligned read.
            sources = (sources[self.attempt.task],)
        with self.spills.remembering_faults():
            found = self._find(sources, numbers)
        blocks: list[Block] = []
        for attempt, its_blocks in found.items():
            self.fetched[stage, attempt, numbers] = its_blocks
            if its_blocks or isinstance(number, range):
                blocks += its_blocks
            else:
                blocks.append(Block(attempt, number))
        self.stats["fetched_bytes"] += sum(block.size_bytes for block in blocks)
        return blocks

    def _find(self, sources: Sequence[Location], numbers: range) -> dict[str, list[Block]]:
        """Return the blocks that are not empty, by attempt in the sources' order, or raise BlockLost."""
        found: dict[str, list[Block]] = {source.attempt: [] for source in sources}
        remote = [source for source in sources if source.address != self.site.address]
        if remote:
            self._pulls += 1
            for block in self.pull(remote, numbers, self.scratch / f"pulled-{self._pulls}"):
                found[block.attempt].append(block)
        losses = []
        for attempt in (source.attempt for source in sources if source.address == self.site.address):
            try:
                found[attempt] = locate_range(f"{self.site.folder}/{attempt}", attempt, numbers)
            except BlockLost as lost:
                losses.append(lost)
        if losses:  # All are named at once, or each would cost this task a try.
            raise BlockLost.of_all(losses)
        return found

    def read(self, blocks: Sequence[Block]) -> Iterator[bytes]:
        """Yield the frames of fetched blocks, each once it has been checked."""
        with self.spills.remembering_faults():
            try:
                yield from frames_of(blocks)
            except BlockLost as first:
                # All damaged blocks are named at once, or each would cost this task a try.
                lost = first.attempts
                unread = dropwhile(lambda block: block.attempt not in lost, blocks)
                raise BlockLost.of_all([first, *_losses_among(unread)]) from None

    def frames(self, stage: str, number: int | range = 0, *, own: bool = False) -> Iterator[bytes]:
        """Fetch blocks as `fetch` does, and return an iterator over their frames."""
        return self.read(self.fetch(stage, number, own=own))

    def advance(self, size_bytes: int) -> None:
        """Say that this much more of the task's input is done."""
        self._done_bytes += size_bytes
        if time.monotonic() - self._progress_at > PROGRESS_EVERY_S:
            self._report()

    def begin(self, size_bytes: int) -> None:
        """Say that the last piece of input is done, and that the next is this large."""
        rest_bytes = self._piece_bytes - self._piece_done_bytes
        self._piece_bytes, self._piece_done_bytes = size_bytes, 0
        self.advance(rest_bytes)

    def reach(self, fraction: float) -> None:
        """Say how much is done of the piece of input that `begin` announced last."""
        more_bytes = max(0, int(min(fraction, 1) * self._piece_bytes) - self._piece_done_bytes)
        self._piece_done_bytes += more_bytes
        self.advance(more_bytes)

    def grouped(self, pairs: int, hot_keys: tuple[HotKey, ...]) -> None:
        """Report how many pairs the task has grouped, and its hottest keys.

        They go at once, since the task may next spend all its time on one key.
        """
        self._pairs, self._hot_keys = pairs, hot_keys
        self._report()

    def load(self) -> Load:
        """Return what the task has been given to do, as far as it knows yet."""
        input_bytes = self.stats["input_bytes"] or self.stats["fetched_bytes"]
        return Load(input_bytes, self._pairs, self._hot_keys, self.stats[CALLS], self.stats[RETRIES])

    def _report(self) -> None:
        self._progress_at = time.monotonic()
        self._host.progress(self._done_bytes, self.load())

    def metrics(self) -> Metrics:
        """Return what the task has counted and noted so far, in a form that can be sent."""
        counters: Counter[str] = Counter()
        for name, count in self.counters.items():
            counters[sendable(name)] += count
        for name, count in counters.items():
            if type(count) is int and abs(count) >= MAX_COUNT:
                raise TaskError(f"Job failed in {self.attempt.stage}: the counter {name!r} has passed 2**63.")
        return Metrics(
            counters=dict(counters),
            stats=dict(self.stats),
            notes=tuple(self.notes[:MAX_NOTES]),
            profile=self.profile,
            agreed=self.agreed,
            emitted_bytes=self.emitted_bytes,
            skipped=dict(self.skipped),
            reruns=tuple(self.reruns),
            calls=tuple(self.calls.items()),
        )


def _losses_among(blocks: Iterable[Block]) -> Iterator[BlockLost]:
    """Read each of the blocks, and yield the error of each that is damaged."""
    for block in blocks:
        try:
            block.verify()
        except BlockLost as lost:
            yield lost


def scratch_of(site: Site, attempt: str) -> Path:
    """Return the folder for an attempt's own files, which is removed when it ends."""
    return site.folder / f"{attempt}.scratch"


def run_attempt(assignment: Assignment, site: Site, host: Host) -> TaskResult | Failure | Interruption:
    """Run one attempt's body in this process, publish its blocks, and return how it went."""
    attempt, started_at = assignment.attempt, time.time()
    context = None
    try:
        context = TaskContext(assignment, site, host)
        try:
            with context.cleanup:
                continuation = pickle.loads(assignment.body)(context)
        finally:
            context.spills.check()  # Whatever the task did after a fault of its disk means nothing.
        if context.blocks.size_bytes:
            context.stats["block_bytes"] += context.blocks.size_bytes
        blocks = context.blocks.publish(site.folder / attempt.id)
        if context.when_published:
            context.when_published(site.folder / attempt.id)
        metrics = context.metrics()
        identity = (
            attempt.version,
            attempt.task,
            blocks,
            metrics.counters,
            metrics.emitted_bytes,
            continuation,
        )
        digest = xxh3_64_intdigest(msgspec.msgpack.encode(identity))
        seconds = time.time() - started_at
        return TaskResult(
            attempt,
            digest,
            metrics,
            continuation,
            started_at=started_at,
            seconds=seconds,
            content=blocks,
            load=context.load(),
        )
    except Restart as restart:
        return Interruption(_as_reason(str(restart)), read_trail(scratch_of(site, attempt.id)))
    except (BlockLost, TaskError, TaskKilled, WorkerFault, Exception) as error:
        return replace(failure_of(error, attempt, site), evidence=context.evidence if context else None)
    finally:
        if context:
            context.blocks.close()
            shutil.rmtree(context.scratch, ignore_errors=True)


def failure_of(error: BaseException, attempt: Attempt, site: Site) -> Failure:
    """Return the failure for an error, which says whose fault it is.

    When in doubt the worker is blamed, since that only costs a try elsewhere.
    """
    if isinstance(error, BlockLost):
        return Failure(attempt, "input", error.reason, error.attempts)
    if isinstance(error, TaskKilled):
        return Failure(attempt, "crash", _as_reason(str(error)))
    if isinstance(error, ScratchFull):  # It is judged as the OSError that it was made from.
        error = error.__cause__ or error
    # An error in the user's code comes wrapped in a TaskError, and may yet be the machine's fault.
    cause = (error.__cause__ or error.__context__) if isinstance(error, TaskError) else error
    error_number = cause.errno if isinstance(cause, OSError) else None
    # A missing file may mean that the whole scratch was deleted, or only one of the task's own files.
    vanished = error_number == errno.ENOENT and not scratch_of(site, attempt.id).exists()
    if isinstance(error, FileNotFoundError) and not vanished and _is_own_file(error, attempt, site):
        error = ScratchDamaged(explain_damage(Path(error.filename), error))
    if isinstance(error, ScratchDamaged):
        return Failure(attempt, "damage", _as_reason(str(error)))
    if vanished:
        scratch = f"the scratch folder {site.folder.parent.parent} on worker {site.worker}"
        reason = f"Job failed in {attempt.stage}: {scratch} has vanished. Choose another with {SETTING}."
        return Failure(attempt, "worker", _as_reason(reason))
    is_the_workers = (
        isinstance(error, WorkerFault | OSError)
        or isinstance(cause, ImportError)  # Another worker may have the package.
        or error_number in _MACHINE
    )
    reason = _explained(error, attempt, site)
    return Failure(attempt, "worker" if is_the_workers else "fatal", _as_reason(reason))


def _explained(error: BaseException, attempt: Attempt, site: Site) -> str:
    """Return an error's message for the user. One that nothing has put into words gets its traceback."""
    if isinstance(error, TaskError | WorkerFault):
        return str(error)
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return f"Job failed in {attempt.stage}: {explain_unwritable(site.folder, error, site.worker)}"
    details = "".join(traceback.format_exception(error)).rstrip()
    return f"Job failed in {attempt.stage}, inside mapreduce itself, on worker {site.worker}:\n{details}"


def _is_own_file(error: OSError, attempt: Attempt, site: Site) -> bool:
    """Return whether the error is about a file in the attempt's scratch."""
    return Path(str(error.filename)).is_relative_to(scratch_of(site, attempt.id))


def _as_reason(text: str) -> str:
    """Return the text in a form that a message can hold, with its middle cut out if it is long."""
    if len(text) > MAX_REASON_CHARS:
        text = f"{text[: MAX_REASON_CHARS // 2]}\n[...]\n{text[-MAX_REASON_CHARS // 2 :]}"
    return sendable(text)
