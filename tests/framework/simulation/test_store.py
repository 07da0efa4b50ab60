"""Stories in which a member misses what happens to the store."""

from tests.framework.simulation.chaos import DAY_S
from tests.framework.simulation.test_takeover import formed, split


def rest(world):
    for host in world.hosts.values():
        host.start()
    assert world.run(10, world.settled)
    world.run(5)
    return world.stored()


def test_a_file_that_was_moved_behind_a_backups_back_outlives_a_new_one_of_its_old_name():
    world = formed()
    (client, _), (k0, k1) = world.store_clients, world.members
    old = client.complete(client.store("/a")).blob
    k1.kill()
    assert client.complete(client.move("/a", "/b")).outcome == "done"
    k0.kill(), k1.start()
    new = client.complete(client.store("/a")).blob
    world.run(5)
    assert rest(world) == ({"/a": new, "/b": old}, {old, new})


def test_a_backup_that_missed_the_end_of_an_upload_and_leads_a_day_later_does_not_delete_it():
    world = formed()
    (client, _), (k0, k1) = world.store_clients, world.members

    def kill_the_backup_once_the_upload_is_open(command):
        usage = yield next(command)
        k1.kill()
        yield command.send(usage)

    blob = client.complete(kill_the_backup_once_the_upload_is_open(client.store("/a"))).blob
    k0.kill()
    k1.skew_s += DAY_S
    k1.start()
    world.run(900)
    assert rest(world) == ({"/a": blob}, {blob})


def test_both_sides_of_a_split_of_two_members_keep_their_write():
    world = formed()
    world.run(2)
    split(world, "k0", "w0", "s0")
    world.run(10)
    blobs = {client.complete(client.store("/a")).blob for client in world.store_clients}
    world.cuts.clear()
    names, on_disk = rest(world)
    assert [name[:12] for name in sorted(names)] == ["/a", "/a.conflict-"]
    assert set(names.values()) == on_disk == blobs


def test_a_master_that_is_cut_off_from_the_other_two_members_neither_reads_nor_writes():
    world = formed(members=3)
    alone, other = world.store_clients
    alone.complete(alone.store("/a"))
    split(world, "k0", "w0", "s0")
    assert alone.complete(alone.read("/a")).outcome == "unknown"
    newer = other.complete(other.store("/a"))
    assert newer.outcome == "done"
    assert alone.complete(alone.read("/a")).outcome == "unknown"
    world.cuts.clear()
    assert rest(world) == ({"/a": newer.blob}, {newer.blob})
