"""Stories in which the workers that hold the store's files drain, and never come back."""

import pytest

from framework.protocol.store_messages import Change, Edit, Entry
from framework.roles.metadata.copies import Copies
from tests.framework.simulation.store import COPY_S, Command
from tests.framework.simulation.test_takeover import formed
from tests.framework.simulation.world import GRACE_S

# One worker could not copy them all within the grace, and two can if they share the work.
FILES = int(1.2 * GRACE_S / COPY_S)


def with_two_holders(workers, seed=0):
    """Returns a world whose first two workers hold all the files, and the files' blobs."""
    world = formed(members=1, workers=workers, seed=seed)
    world.workers_return = False
    blobs = [f"up-{number}" for number in range(FILES)]
    for holder in world.workers[:2]:
        holder.blobs.update(blobs)

    def naming():
        yield Change("up", tuple(Edit(f"/{blob}", Entry(blob, 1), holders=("w0", "w1")) for blob in blobs))

    world.changes["up"] = Command("store", None, None, None, world.now)
    world.store_clients[0].run(naming())
    world.run(2)
    assert set(world.stored()[0].values()) == set(blobs)
    return world, set(blobs)


def drain_both_holders(seed, gap_s):
    world, blobs = with_two_holders(workers=4, seed=seed)
    first, second, *takers = world.workers
    first.drain()
    world.after(gap_s, second.drain)
    assert world.run(GRACE_S + 2, lambda: not (first.role or second.role))
    lost, twice = blobs - takers[0].blobs - takers[1].blobs, takers[0].blobs & takers[1].blobs
    assert not lost, f"{len(lost)} files were lost, while {len(twice)} got two copies"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("framework.roles.metadata.copies.COPIES_AT_ONCE", 20)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("gap_s", [0, 0.3, 1])
def test_two_holders_that_drain_at_once_lose_no_file(seed, gap_s):
    drain_both_holders(seed, gap_s)


def test_the_story_fails_if_a_copy_on_a_draining_worker_is_taken_for_safe(monkeypatch):
    monkeypatch.setattr(Copies, "_has_staying_holder", lambda self, blob: blob in self.holders)
    with pytest.raises(AssertionError, match=r"left with the last copy .* and did not say so"):
        for seed in range(20):
            drain_both_holders(seed, gap_s=0)


def test_holders_with_no_other_worker_wait_for_one_and_hand_their_files_to_it(monkeypatch):
    monkeypatch.setattr("tests.framework.simulation.store.COPY_S", COPY_S / 10)
    world, blobs = with_two_holders(workers=3)
    first, second, late = world.workers
    late.terminate()
    first.drain(), second.drain()
    world.after(GRACE_S / 4, late.start)
    assert world.run(GRACE_S - 1, lambda: not (first.role or second.role))
    assert late.blobs == blobs
