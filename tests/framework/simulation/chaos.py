"""One seed's story: a cluster forms, jobs arrive amid faults, all is healed, and the end is checked."""

import random
from itertools import permutations

from framework.journal.records import Journal
from framework.protocol.messages import Cancel, Submit
from tests.framework.simulation.history import check_linearizable, check_nothing_is_lost
from tests.framework.simulation.store import PATHS
from tests.framework.simulation.tasks import random_plan
from tests.framework.simulation.world import World

CHAOS_S = 20
HEALING_S = 90
DAY_S = 26 * 3600
MOST_CHANCES = {"loss": 0.1, "duplication": 0.2, "delay": 0.1, "task_crashes": 0.05, "damage": 0.1}
FAULTS = ("kill", "power", "split") * 2 + ("terminate", "freeze", "cut", "corrupt")
FAULTS += ("drain", "drain two", "sicken", "clock", "restore")


def play(seed):
    """Returns the world as it ends. Raises AssertionError, with the story, if an invariant broke."""
    sizes = random.Random(seed)
    world = World(seed, members=sizes.randint(1, 3), workers=sizes.randint(1, 3))
    try:
        assert world.run(5, world.settled), "the cluster did not form"
        world.run(0.2)  # for every member to learn of the others
        plans = _disturb(world)
        _heal(world)
        assert world.run(HEALING_S, lambda: _quiet(world)), "the cluster did not come to rest"
        _check_store(world)
        _check(world, plans)
    except Exception as error:
        error.add_note("\n".join([f"seed {seed}:", *world.story[-150:]]))
        raise
    return world


def _disturb(world):
    random = world.random
    for name, most in MOST_CHANCES.items():
        setattr(world, name, random.choice([0, random.uniform(0, most)]))
    plans = [random_plan(f"job{number}", random) for number in range(random.randint(1, 4))]
    for plan in plans:
        world.ledger.sizings[plan.job] = {stage.name: stage.sizing for stage in plan.stages if stage.sizing}
        at = random.uniform(0, CHAOS_S * 0.6)
        world.after(at, world.client.request, Submit(plan))
        if world.chance(0.1):
            world.after(at + random.uniform(0, 5), world.client.request, Cancel(plan.job))
    for _ in range(random.randint(1, 12)):
        world.after(random.uniform(0, CHAOS_S), _fault, world)
    for client in world.store_clients:
        client.keep_busy(world.now + CHAOS_S)
    world.run(CHAOS_S)
    return plans


def _fault(world):
    random = world.random
    host = random.choice(random.choice([world.masters() or world.members, world.members, world.workers]))
    lasts_s = random.choice([0.1, 1, 4, 8, 15]) * random.uniform(0.5, 1.5)
    match random.choice(FAULTS):
        case "drain":
            random.choice(world.workers).drain()
        case "drain two" if len(world.workers) > 1:
            for worker in random.sample(world.workers, 2):
                world.after(random.choice([0, random.uniform(0, 1)]), worker.drain)
        case "sicken" if len(world.workers) > 1:  # The first stays well, so some worker can run the job.
            host = random.choice(world.workers[1:])
            host.sick = True
            world.after(random.choice([lasts_s, 1000]), setattr, host, "sick", False)
        case "clock":  # It cannot jump under a running node, which counts from its start.
            host.kill()
            host.skew_s += (jump_s := random.choice([-DAY_S, -60, DAY_S]))
            world.note(host.name, f"HAS ITS CLOCK SET by {jump_s} s")
            world.after(lasts_s, host.start)
        case "restore":
            host, delay_s = random.choice(world.members), min(lasts_s, max(0, CHAOS_S - world.now))
            host.old_disk = host.disk.copy()
            world.after(delay_s, host.roll_back)
            world.after(delay_s + 1, host.start)
        case "kill" | "power" as how:
            host.kill(powered=how == "kill")
            world.after(lasts_s, host.start)
        case "terminate":
            host.terminate()
            world.after(lasts_s, host.start)
        case "freeze":
            host.freeze()
            world.after(lasts_s, host.thaw)
        case "split":
            names = [*world.hosts, *world.clients]
            side = {name: name == host.name or world.chance(0.4) for name in names}
            _cut(world, [(a, b) for a, b in permutations(names, 2) if side[a] != side[b]], lasts_s)
        case "cut":  # single links, each in one direction
            _cut(world, [link for link in permutations(world.hosts, 2) if world.chance(0.3)], lasts_s)
        case "corrupt":
            for worker in world.workers:
                if worker.executor:
                    worker.executor.corrupt_a_block()


def _cut(world, links, lasts_s):
    world.note("--", f"CUT for {lasts_s:.1f} s: {' '.join(map('>'.join, links))}")
    world.cuts.update(links)
    world.after(lasts_s, world.cuts.difference_update, links)


def _heal(world):
    world.note("--", "HEALED")
    world.loss = world.duplication = world.delay = world.task_crashes = world.damage = 0
    world.cuts.clear()
    for host in world.hosts.values():
        host.start()
        host.thaw()


def _quiet(world):
    if len(world.client.replied) < len(world.client.requests) or not world.settled():
        return False
    if not all(host.role for host in world.hosts.values()) or any(w.role.draining for w in world.workers):
        return False
    (master,) = world.masters()
    return (
        not master.role.master.tracker.jobs
        and not any(client.busy for client in world.store_clients)
        and all(member.disk == master.disk for member in world.members)
        and not any(w.role.jobs or w.executor.jobs or w.executor.blocks for w in world.workers)
    )


def _check(world, plans):
    (master,) = world.masters()
    journal = Journal(master.disk.values())
    for plan in plans:
        assert journal.ended(plan.job), "an acknowledged job did not end"
        view = journal.ended(plan.job).view
        if view.state == "succeeded":
            output = world.ledger.outputs[plan.job]
            assert (view.outcome, view.metrics) == (output.outcome, output.metrics), (
                "not the committed result"
            )
        elif view.state == "cancelled":
            assert plan.job in world.client.cancelled(), "a job was cancelled unasked"
        elif not (plan.name == "raises" and view.error == "the user's code raised"):
            crashes = max((n for task, n in world.ledger.crashes.items() if task[0] == plan.job), default=0)
            assert crashes >= 4 and "its process died" in view.error, "a job failed that did nothing wrong"


def _check_store(world):
    reader = world.store_clients[0]
    for path in PATHS:
        assert reader.complete(reader.read(path)).outcome == "done", "the store is not served"
    world.run(3)
    names, on_disk = world.stored()
    # A journal that was put back may, alone beyond a split, move a name whose file a user had removed.
    removed = {c.blob for c in world.history if (c.kind, c.outcome) == ("remove", "done")}
    check_nothing_is_lost(world.history, names, on_disk | removed if world.rolled_back else on_disk)
    written = {
        command.blob for command in world.history if (command.kind, command.outcome) == ("store", "done")
    }
    assert not (written & on_disk) - set(names.values()), "a removed file was never deleted"
    if len(world.members) == 3 and not world.rolled_back:
        check_linearizable(world.history)
