"""Jobs for the simulation. A block carries its whole ancestry, so a commit shows what it was built from."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec.msgpack import decode, encode
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from framework.plan import Continue, Failure, Finish, Metrics, Plan, Read, Sizing, Stage, Task, TaskResult
from framework.protocol.orders import Adopt, Drop, Free, Locate, Prepare, Release, Run

BLOCK_BYTES = 16 << 20  # of each task, so that stages are worth copying in order to free others


def stage(name, kind, tasks=1, *reads, args=None, **options):
    """The kinds are the branches of `FakeExecutor._finish` and `_continuation`; others are deterministic."""
    return Stage(name, kind.encode(), (Task(encode(args)),) * tasks, tuple(map(_read, reads)), **options)


def _read(read):
    return Read(read) if isinstance(read, str) else read


def plain_plan(job, maps=6, *, speculate=True):
    stages = (
        stage("map", "pure", maps),
        stage("reduce", "pure", 3, "map"),
        stage("commit", "commit", 1, "reduce"),
    )
    return Plan(job, "plain", tuple(replace(each, speculate=speculate) for each in stages))


def random_plan(job, random):
    def some(name, *reads):
        # A coin comes back to an earlier value often, and a die hardly ever.
        return stage(name, random.choice(["pure", "coin", "die"]), random.randint(1, 5), *reads)

    shape = random.choice(
        ["plain", "chain", "long", "sized", "aligned", "adds", "loops", "loops", "raises", "poison"]
    )
    first = some("map")
    match shape:
        case "plain":
            rest = [some("reduce", "map")]
        case "chain":
            rest = [some("other"), some("middle", "map", "other"), some("reduce", "middle", "map")]
        case "long":
            names = ["map", "a", "b", "c", "d", "reduce"]
            rest = [some(name, before) for before, name in pairwise(names)]
        case "sized":
            first = stage("map", "coin", 2)  # It emits 2, 3 or 4 bytes.
            few, many = Sizing(("map",), ((0, 1), (3, 0))), Sizing(("map",), ((0, 0), (3, 2), (4, 3)))
            rest = [
                stage("few", "coin", 1, "map", sizing=few),
                stage("many", "coin", 3, "map", sizing=many),
                stage("beside", "pure", 3, Read("many", aligned=True), sizing=many),
                some("reduce", "few", "beside"),
            ]
        case "aligned":
            beside = stage("beside", "coin", len(first.tasks) * 2, Read("map", aligned=True))
            rest = [beside, some("reduce", "beside")]
        case "adds":
            sample = stage("sample", "adds", 1, "other", later_reads=("map",))
            return Plan(job, shape, (first, some("other", "map"), sample))
        case "loops":
            return Plan(job, shape, (first, stage("save", "saves", 1, "map")))
        case _:
            rest = [stage("reduce", shape, 2, "map")]
    return Plan(job, shape, (first, *rest, stage("commit", "commit", 1, "reduce")))


@dataclass
class Ledger:
    """What the cluster did, as seen from outside it."""

    outputs: dict = field(default_factory=dict)  # for each job, the Finish of its one commit
    saved: dict = field(default_factory=dict)  # the ancestry of each checkpoint
    inputs: dict = field(default_factory=dict)  # what each version of each task has read
    attempts: dict = field(default_factory=dict)  # each one that began, and when
    crashes: Counter = field(default_factory=Counter)  # of each task's own process
    sizings: dict = field(default_factory=dict)  # by job and stage
    freed: defaultdict = field(
        default_factory=lambda: defaultdict(set)
    )  # attempts, as each epoch's master knows
    located: dict = field(default_factory=dict)  # by epoch, worker, job and stage

    def check_sent(self, send):
        """No master hands a task blocks that it has freed."""
        epoch, order = send.envelope.epoch, send.envelope.body
        match order:
            case Free():
                self.freed[epoch].update(order.attempts)
            case Locate():
                self.located[epoch, send.address, order.job, order.stage] = order.sources
            case Run(assignment=assignment):
                located = [
                    self.located[epoch, send.address, assignment.attempt.job, name] for name in order.located
                ]
                handed = {
                    source.attempt for some in (*located, *assignment.sources.values()) for source in some
                }
                assert not handed & self.freed[epoch], "a task was handed freed blocks"

    def note_join(self, epoch, join):
        """A worker still has the blocks if the order to free them was lost."""
        self.freed[epoch] -= {result.attempt.id for result in join.finished}


class FakeExecutor:
    def __init__(self, host):
        self.host, self.world, self.ledger = host, host.world, host.world.ledger
        self.jobs = {}  # where each stage's blocks were last said to be
        self.running = {}
        self.blocks = {}  # for each attempt's id: the attempt, and the ancestry or None if corrupt

    def execute(self, order):
        match order:
            case Prepare():
                self.jobs.setdefault(order.job, {})
            case Locate():
                self.jobs[order.job][order.stage] = order.sources
            case Run():
                self._run(order)
            case Adopt():
                self.world.after(0.1, self.host.do, lambda role: self._adopt(role, order))
            case Drop():
                self.running.pop(order.attempt, None)
                self.blocks.pop(order.attempt, None)
            case Free():
                for attempt in order.attempts:
                    self.world.note(self.host.name, f"frees {attempt}")
                    self.blocks.pop(attempt, None)
            case Release():
                self.jobs.pop(order.job, None)
                self.running = {id_: each for id_, each in self.running.items() if each.job != order.job}
                self.blocks = {id_: each for id_, each in self.blocks.items() if each[0].job != order.job}

    def corrupt_a_block(self):
        if self.blocks:
            id_ = self.world.random.choice(list(self.blocks))
            self.world.note(self.host.name, f"HAS A CORRUPT BLOCK, {id_}")
            self.blocks[id_] = self.blocks[id_][0], None

    def _adopt(self, role, order):
        attempt, original = order.result.attempt, order.source.attempt
        holder = self.world.hosts[order.source.address]
        if self.host.executor is not self or attempt.job not in self.jobs:
            return []
        if not (holder.serves(self.host.name) and original in holder.executor.blocks):
            return role.report(Failure(attempt, "input", f"{holder.name} is out of reach", (original,)))
        self.world.note(self.host.name, f"adopts {original}")
        self.blocks[attempt.id] = attempt, holder.executor.blocks[original][1]
        return role.report(order.result)

    def _run(self, order):
        assignment, attempt = order.assignment, order.assignment.attempt
        assert attempt.id not in self.ledger.attempts, "an attempt's id was used twice"
        self.ledger.attempts[attempt.id] = attempt, self.world.now
        self.running[attempt.id] = attempt
        sources = assignment.sources | {name: self.jobs[attempt.job][name] for name in order.located}
        self._later(0.05, self._fetch, assignment, [each for some in sources.values() for each in some])

    def _later(self, delay_s, step, assignment, *args):
        def proceed(role):
            if self.host.executor is not self or assignment.attempt.id not in self.running:
                return []
            if not (report := step(assignment, *args)):
                return []
            del self.running[assignment.attempt.id]
            return role.report(report)

        self.world.after(delay_s, self.host.do, proceed)

    def _fetch(self, assignment, sources):
        attempt, world = assignment.attempt, self.world
        if self.host.sick:
            return Failure(attempt, "worker", "its scratch is full")
        inputs = [self.ledger.saved.get(decode(assignment.args), {})]
        for source in sources:
            holder = world.hosts[source.address]
            if not holder.executor or holder.frozen or not world.reaches(holder.name, self.host.name):
                lost = tuple(other.attempt for other in sources if other.address == holder.name)
                return Failure(attempt, "input", f"{holder.name} is out of reach", lost)
            inputs.append(holder.executor.blocks.get(source.attempt, (None, None))[1])
            if inputs[-1] is None:
                return Failure(attempt, "input", "a block is missing or corrupt", (source.attempt,))
        first = self.ledger.inputs.setdefault((attempt.job, attempt.version, attempt.task), inputs)
        assert first == inputs, "one version of a task read two different inputs"
        ancestry = {}
        for task, value in (item for block in inputs for item in block.items()):
            assert ancestry.setdefault(task, value) == value, f"two results of {task} were mixed"
        self._check_sizes(assignment, ancestry)
        seconds = world.random.uniform(*world.task_s) * (8 if world.chance(world.delay) else 1)
        self._later(seconds, self._finish, assignment, ancestry, seconds)
        return None

    def _check_sizes(self, assignment, ancestry):
        """Each sized stage has as many tasks as the results that this task is built from call for."""
        attempt, tasks = assignment.attempt, Counter(name for _, name, _ in ancestry)
        for name, sizing in self.ledger.sizings.get(attempt.job, {}).items():
            expected = sizing.tasks_for(sum(n for (_, other, _), n in ancestry.items() if other in sizing.by))
            if name == attempt.stage:
                assert attempt.task < assignment.tasks == expected, "a stage has the wrong size"
            elif attempt.stage == "commit":
                assert tasks[name] == expected, "a stage has the wrong size"

    def _finish(self, assignment, ancestry, seconds):
        attempt, kind, random = assignment.attempt, assignment.body.decode(), self.world.random
        if kind == "raises":
            return Failure(attempt, "fatal", "the user's code raised")
        if (kind == "poison" and attempt.task == 1) or self.world.chance(self.world.task_crashes):
            self.ledger.crashes[attempt.job, attempt.stage, attempt.task] += 1
            return Failure(attempt, "crash", "its process died")
        value = random.randrange({"coin": 2, "die": 1000, "adds": 2, "saves": 2}.get(kind, 1)) + 1
        mine = ancestry | {(attempt.generation, attempt.stage, attempt.task): value}
        continuation = self._continuation(assignment, kind, value, mine)
        self.blocks[attempt.id] = attempt, None if self.world.chance(self.world.damage) else mine
        digest = xxh3_64_intdigest(encode((attempt.version, attempt.task, value, continuation)))
        metrics = Metrics({attempt.stage: value}, {"block_bytes": BLOCK_BYTES}, emitted_bytes=value)
        return TaskResult(attempt, digest, metrics, continuation, self.host.now - seconds, seconds)

    def _continuation(self, assignment, kind, value, ancestry):
        attempt, name = assignment.attempt, xxh3_64_intdigest(encode(sorted(ancestry.items())))
        commit = stage("commit", "commit", 1, "reduce")
        match kind:
            case "adds":
                return Continue((stage("reduce", "coin", 1 + value, "map", "sample"), commit))
            case "saves":
                self.ledger.saved[name] = ancestry
                if attempt.generation == 1:
                    return Continue((stage("reduce", "coin", 2, args=name), commit), checkpoint=True)
                again = stage("map", "coin", 3, args=name), stage("save", "saves", 1, "map")
                return Continue(again, checkpoint=True)
            case "commit":
                counted = Counter()
                for (_, counter, _), amount in ancestry.items():
                    counted[counter] += amount
                del counted["commit"]
                assert assignment.earlier.counters == counted, "the counters are not those of the output"
                return self.ledger.outputs.setdefault(attempt.job, Finish(encode(name), assignment.earlier))
        return None
