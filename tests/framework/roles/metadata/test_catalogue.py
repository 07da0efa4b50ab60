"""The master's decisions, with no process, disk or clock."""

import gc
import sys
from itertools import count

import pytest

from framework.journal.records import Journal, Record
from framework.protocol.store_messages import (
    Abandon,
    Bundle,
    Change,
    CheckIn,
    Done,
    Edit,
    Entry,
    Find,
    GetUsage,
    Holder,
    Later,
    Refusal,
    Settings,
    Space,
    encode,
)
from framework.roles.metadata.catalogue import NAME_V1, SETTINGS, TOMBSTONE, UPLOAD, UPLOAD_HOURS, Catalogue
from framework.roles.metadata.copies import REPAIR_AFTER_S, STEADY_AFTER_S
from framework.roles.metadata.derived import weight
from framework.roles.metadata.placement import choose

ids = (f"c{number}" for number in count())


def holder(name):
    """Workers a1 and a2 are on host a."""
    return Holder(name, name[0], f"{name}:1", "/folder")


class Master:
    def __init__(self, epoch=1, records=()):
        self.journal = Journal(records)
        self.catalogue = Catalogue(self.journal, f"term-{epoch}")
        self.now, self.numbers, self.may_delete = float(epoch), {}, True

    def ask(self, request):
        reply, records = self.catalogue.handle(request, self.now, may_delete=self.may_delete)
        self.merge(records)
        return reply

    def merge(self, records):
        self.catalogue.absorb(self.journal.merge(records))
        self.catalogue.absorb(self.journal.merge(self.catalogue.upkeep(self.now)))
        self.catalogue.absorb(self.journal.merge(self.catalogue.log.marks()))

    def successor(self, epoch):
        return Master(epoch, self.records())

    def records(self):
        return list(self.journal.records.values())

    def joins(self, worker, *blobs, **more):
        self.numbers[worker] = (next(ids), count())
        return self.checks_in(worker, *blobs, **more)

    def checks_in(self, worker, *added, **more):
        self.catalogue.copies.review(self.now)
        run, numbers = self.numbers[worker]
        return self.ask(CheckIn(holder(worker), 1 << 40, run, next(numbers), added, **more))

    def stores(self, path, *workers):
        """By default on a worker that is gone afterwards."""
        change = next(ids)
        if not workers:
            self.joins("x")
        edit = Edit(path, Entry(f"{change}-0", 1), holders=workers or ("x",))
        assert self.ask(Change(change, (edit,))) == Done()
        self.catalogue.copies.worker_lost("x", self.now - REPAIR_AFTER_S)
        return f"{change}-0"

    def edits(self, *edits):
        return self.ask(Change(next(ids), edits))

    def blobs(self, pattern="/", reach="deep"):
        return {
            file.path: file.entry.blob for file in self.ask(Find(pattern, reach)).files if file.entry.blob
        }


def ordered(commands):
    return [order.entry.blob for order in commands.copy]


def test_copies_go_to_different_hosts_and_spread_over_the_workers():
    spaces = [Space(holder(name), 1 << 40) for name in ("a1", "a2", "a3", "b1")]
    chosen = [choose(f"blob-{number}", 1, spaces, 2) for number in range(50)]
    assert all(sorted(each.host for each in pair) == ["a", "b"] for pair in chosen)
    assert {each.id for pair in chosen for each in pair} == {"a1", "a2", "a3", "b1"}
    assert len(choose("blob", 1, spaces[:3], 2)) == 2


def test_a_nearly_full_disk_is_chosen_last():
    spaces = [Space(holder("a1"), 1000), Space(holder("b1"), 1 << 40), Space(holder("c1"), 1 << 40)]
    assert not any(holder("a1") in choose(f"blob-{number}", 1, spaces, 2) for number in range(50))
    roomy = [Space(holder("b1"), 1 << 40), Space(holder("b2"), 1 << 40)]
    assert set(choose("blob", 1, [spaces[0], *roomy], 2)) == {holder("b1"), holder("b2")}


def test_a_lost_copy_is_ordered_from_one_worker_until_it_is_made():
    master = Master()
    for worker in ("a1", "b1", "c1"):
        master.joins(worker)
    blob = master.stores("/f", "a1", "b1")
    master.catalogue.copies.worker_lost("b1", master.now)
    assert master.catalogue.gauges()["store_files_short"] == 1
    assert not master.checks_in("c1").copy  # it may only be restarting
    master.now += REPAIR_AFTER_S
    (order,) = master.checks_in("c1").copy
    assert (order.entry.blob, order.sources) == (blob, (holder("a1"),))
    assert not master.checks_in("c1", copying=True).copy
    assert master.checks_in("c1").copy or master.checks_in("c1").copy  # the first try failed
    master.checks_in("c1", blob)
    assert not master.checks_in("c1").copy
    assert master.catalogue.gauges()["store_files_short"] == 0


def test_a_damaged_copy_is_kept_until_the_file_is_whole_again():
    master = Master()
    master.joins("a1")
    blob = master.stores("/f", "a1")
    assert not master.checks_in("a1", f"{blob}.damaged", removed=(blob,)).delete
    assert master.catalogue.gauges()["store_files_lost"] == 1
    master.joins("b1", blob)
    assert master.checks_in("a1", blob).delete == (f"{blob}.damaged",)


def test_a_blob_is_deleted_on_a_tombstone_and_never_for_being_unknown():
    master = Master()
    removed, replaced, moved = master.stores("/removed"), master.stores("/replaced"), master.stores("/moved")
    master.edits(Edit("/removed", None), Edit("/moved", None), Edit("/here", Entry(moved, 1)))
    master.stores("/replaced")
    commands = master.successor(2).joins("a1", removed, replaced, moved, "stranger-0")
    assert set(commands.delete) == {removed, replaced}
    assert not Master().joins("a1", removed, replaced, moved).delete


@pytest.mark.parametrize("end", ["abandoned", "silent", "made"])
def test_blobs_that_never_get_a_name_are_deleted(end):
    master = Master()
    master.ask(GetUsage("up"))
    assert not master.joins("a1", "up-0", "up-1.part", "up-2").delete
    change = Change("up", (Edit("/f", Entry("up-2", 1)),))
    if end == "silent":
        assert not master.catalogue.upkeep(UPLOAD_HOURS * 3600)
        master.merge(master.catalogue.upkeep((UPLOAD_HOURS + 2) * 3600))
    else:
        master.ask(change if end == "made" else Abandon("up"))
    assert set(master.checks_in("a1").delete) == {"up-0", "up-1.part"} | (
        {"up-2"} if end != "made" else set()
    )
    assert isinstance(master.ask(change), Done if end == "made" else Refusal)


def test_a_change_that_is_sent_again_to_the_next_master_is_made_once():
    master = Master()
    blob = master.stores("/a")
    move = Change("move", (Edit("/b", Entry(blob, 1)), Edit("/a", None, blob)))
    master.ask(move)
    newer = master.stores("/b")
    master = master.successor(2)
    assert master.ask(move) == master.ask(Abandon("move")) == Done()
    assert master.blobs() == {"/b": newer}


def test_a_change_is_made_whole_or_not_at_all():
    master = Master()
    blob = master.stores("/a")
    for bad in (
        Edit("/a", None, "other-0"),
        Edit("/a/b", Entry()),
        Edit("/a", Entry()),
        Edit("/../x", Entry()),
    ):
        assert isinstance(master.edits(Edit("/new", Entry(blob, 1)), bad), Refusal)
    assert master.blobs() == {"/a": blob}


def test_both_sides_of_a_split_merge_to_the_same_names():
    old = Master(1)
    moved, removed = old.stores("/moved"), old.stores("/removed")
    new = old.successor(2)
    _, loser = old.stores("/both"), old.stores("/both")
    winner, file, inner = new.stores("/both"), new.stores("/x"), old.stores("/x/y")
    old.edits(Edit("/removed", None), Edit("/moved", None), Edit("/left", Entry(moved, 1)))
    new.edits(Edit("/moved", None), Edit("/right", Entry(moved, 1)))
    theirs = old.records()
    old.merge(new.records())
    new.merge(theirs)
    expected = {"/both": winner, "/left": moved, "/right": moved, "/x/y": inner}
    expected |= dict(zip(new.blobs("/*.conflict-*"), (loser, file), strict=True))
    assert old.blobs() == new.blobs() == expected
    old.merge(new.records())  # Each has set the same files aside.
    assert old.blobs() == expected
    new.edits(Edit("/left", None))
    assert new.joins("a1", moved, removed).delete == (removed,)


def test_a_write_replaces_what_it_saw_whatever_the_clocks_say():
    master = Master(7)
    master.stores("/f")
    behind = master.successor(0)
    blob = behind.stores("/f")
    master.merge(behind.records())
    assert master.blobs() == {"/f": blob}


def test_of_a_file_and_a_folder_with_one_name_the_file_is_set_aside():
    one, other = Master(1), Master(2)
    inner, file = one.stores(f"/{'é' * 127}/y"), other.stores(f"/{'é' * 127}")
    one.merge(other.records())
    paths = {blob: path for path, blob in one.blobs().items()}
    assert paths[inner].endswith("é/y") and ".conflict-" in paths[file]
    assert one.edits(Edit("/kept", Entry(file, 1)), Edit(paths[file], None, file)) == Done()


def test_a_change_that_never_reached_a_majority_does_not_count_when_its_journal_returns():
    old = Master(1)
    blob = old.stores("/a")
    new = old.successor(2)
    _, unsafe = old.catalogue.handle(Change("lost", (Edit("/a", None, blob),)), 0)
    new.merge(unsafe)
    assert new.blobs() == new.successor(3).blobs() == {"/a": blob}


def test_nothing_is_deleted_until_every_member_agrees_and_a_file_that_one_has_moved_is_kept():
    here = Master(1)
    moved, removed = here.stores("/moved"), here.stores("/removed")
    away = here.successor(2)
    away.edits(Edit("/archive", Entry(moved, 1)), Edit("/moved", None, moved))
    here.may_delete = False
    here.edits(Edit("/moved", None), Edit("/removed", None))
    assert not here.joins("a1", moved, removed).delete
    here.merge(away.records())
    here.may_delete = True
    assert here.checks_in("a1").delete == (removed,)
    assert here.blobs() == {"/archive": moved}


def test_a_file_whose_holders_are_all_gone_gets_no_name():
    master = Master()
    assert isinstance(master.ask(Change("up", (Edit("/f", Entry("up-0", 1), holders=("gone",)),))), Later)
    assert master.blobs() == {}


def test_the_names_of_format_1_merge_as_they_did_and_can_be_changed():
    def name(path, sequence, blob):
        return Record(NAME_V1 + path, (1, sequence), encode(Entry(blob, 1)) if blob else b"")

    made = [Record(f"{UPLOAD}{change}", (2, 0), f" {change}-0 ".encode()) for change in "pqrs"]
    master = Master(records=[*made, name("/a", 1, "p-0"), name("/b", 2, "q-0"), name("/c", 3, "s-0")])
    master.merge([name("/a", 4, "r-0"), name("/b", 5, None), Record(f"{TOMBSTONE}q-0", (0, 0), b"")])
    assert master.blobs() == {"/a": "r-0", "/c": "s-0"}
    master.edits(Edit("/d", Entry("r-0", 1)), Edit("/a", None, "r-0"), Edit("/c", None))
    master = master.successor(2)
    assert master.blobs() == {"/d": "r-0"}
    # No record covers p-0, which lost its name to a write that had not seen it.
    assert set(master.joins("a1", "p-0", "p-1", "q-0", "r-0", "s-0").delete) == {"p-1", "q-0", "s-0"}


def test_a_worker_that_keeps_restarting_neither_delays_a_repair_nor_gets_the_only_new_copy():
    master = Master()
    for worker in ("a1", "a2", "a3"):
        master.joins(worker)
    master.now += STEADY_AFTER_S + 1
    blobs = {master.stores(f"/{number}", "a1", "a2") for number in range(20)}
    master.catalogue.copies.worker_lost("a2", master.now)
    for _ in range(2):
        master.now += REPAIR_AFTER_S / 2
        master.catalogue.copies.worker_lost("a4", master.now)
        master.joins("a4")
    assert {order.entry.blob for order in master.checks_in("a3").copy} == blobs


def test_a_draining_worker_is_done_once_others_have_its_blobs_with_a_name_or_without():
    master = Master()
    for worker in ("a1", "b1", "c1"):
        master.joins(worker)
    named = master.stores("/f", "a1", "b1")
    master.checks_in("a1", "staged-0", draining=True), master.checks_in("b1", "staged-0")
    assert holder("a1") not in [space.holder for space in master.ask(GetUsage()).spaces]
    assert {order.entry.blob for order in master.checks_in("c1").copy} == {named, "staged-0"}
    master.checks_in("c1", named), master.checks_in("a1", draining=True)
    assert not master.catalogue.copies.handed_over("a1")
    master.checks_in("c1", "staged-0"), master.checks_in("a1", draining=True)
    assert master.catalogue.copies.handed_over("a1")


def test_a_worker_that_was_let_go_does_not_answer_for_a_holder_that_drains_later():
    master = Master()
    master.joins("a1"), master.joins("a2")
    master.stores("/f", "a1", "a2")
    master.checks_in("a1", draining=True)
    assert master.catalogue.copies.handed_over("a1")
    master.catalogue.copies.release("a1")
    assert master.checks_in("a2", draining=True).last_copies == 1
    assert master.checks_in("a1", draining=True).last_copies == 0


def test_a_draining_worker_keeps_an_only_copy_until_a_new_master_has_a_worker_to_take_it():
    master = Master()
    blob = master.stores("/f")
    master = master.successor(2)
    master.joins("a1", blob, draining=True)
    assert not master.catalogue.copies.handed_over("a1")
    assert ordered(master.joins("b1")) == [blob]
    master.checks_in("b1", blob), master.checks_in("a1", draining=True)
    assert master.catalogue.copies.handed_over("a1")


def two_draining_holders(sizes):
    """Returns the master, which also has the empty workers c1 and d1, and a blob of each size."""
    master = Master()
    for worker in ("a1", "b1", "c1", "d1"):
        master.joins(worker)
    entries = [Entry(f"up-{number}", size_bytes) for number, size_bytes in enumerate(sizes)]
    master.ask(Change("up", tuple(Edit(entry.blob, entry, holders=("a1", "b1")) for entry in entries)))
    assert master.checks_in("a1", draining=True).last_copies == 0
    assert master.checks_in("b1", draining=True).last_copies == len(sizes)
    return master, [entry.blob for entry in entries]


def test_every_last_copy_goes_to_one_worker_before_any_gets_a_second(monkeypatch):
    monkeypatch.setattr("framework.roles.metadata.copies.COPIES_AT_ONCE", 2)
    master, blobs = two_draining_holders([1] * 6)
    assert master.catalogue.copies.idle_takers() == ["c1", "d1"]
    assert ordered(master.checks_in("c1")) == blobs[:2]
    assert master.catalogue.copies.idle_takers() == ["d1"]
    assert ordered(master.checks_in("d1")) == blobs[2:4]
    assert ordered(master.checks_in("c1", *blobs[:2])) == blobs[4:]
    second_copies = master.checks_in("d1", *blobs[2:4]).copy
    assert [(order.entry.blob, order.sources[0].id) for order in second_copies] == [
        (blob, "c1") for blob in blobs[:2]
    ]
    assert master.checks_in("a1", draining=True).last_copies == 2


def test_small_last_copies_go_first_and_large_ones_are_shared_out():
    master, (largest, large, small) = two_draining_holders([3 << 30, 2 << 30, 1])
    assert ordered(master.checks_in("c1")) == [small]
    assert ordered(master.checks_in("d1")) == [large]
    assert ordered(master.checks_in("c1", small)) == [largest]


def test_a_last_copy_that_one_worker_fails_to_take_goes_to_another():
    master, blobs = two_draining_holders([1])
    assert ordered(master.checks_in("c1")) == blobs
    assert ordered(master.checks_in("d1")) == []
    assert ordered(master.checks_in("c1")) == []
    assert ordered(master.checks_in("d1")) == blobs


def test_a_file_is_a_last_copy_again_if_its_taker_is_lost_and_no_longer_once_it_is_removed():
    master, (blob,) = two_draining_holders([1])
    master.checks_in("c1", blob)
    assert master.checks_in("a1", draining=True).last_copies == 0
    master.catalogue.copies.worker_lost("c1", master.now)
    assert master.checks_in("a1", draining=True).last_copies == 1
    master.may_delete = False
    master.edits(Edit(blob, None))
    assert master.checks_in("a1", draining=True).last_copies == 0


def test_a_late_duplicate_of_a_refused_change_is_refused_too():
    master = Master()
    blob = master.stores("/f")
    change = Change(next(ids), (Edit("/f", Entry(), expected=""),))
    refusal = master.ask(change)
    assert master.edits(Edit("/f", None, expected=blob)) == Done()
    assert isinstance(refusal, Refusal) and master.ask(change) == refusal


def test_a_late_copy_of_a_change_of_settings_does_not_undo_a_later_one():
    master, first = Master(), Change("first", settings=Settings(copies=1))
    master.ask(first)
    master.ask(Change("second", settings=Settings(copies=3)))
    for each in master, master.successor(2):
        assert each.ask(first) == Done()
        assert each.ask(GetUsage()).settings.copies == 3


def test_masters_agree_on_a_file_that_only_one_of_two_commits_of_a_job_removed():
    first = Master(1)
    blob = first.stores("/out/old")
    one, other = first.successor(2), first.successor(3)
    one.ask(Change("job", (Edit("/out/old", None, blob), Edit("/out/new", Entry()))))
    other.ask(Change("job", (Edit("/out/new", Entry()),)))
    ours, theirs = one.records(), other.records()
    one.merge(theirs)
    other.merge(ours)
    for master in one, other:
        assert master.blobs() == {"/out/old": blob}
        assert not master.joins("a1", blob).delete


def test_of_a_removed_file_the_master_keeps_only_the_records_in_the_journal():
    def store_and_remove_a_thousand():
        change, paths = next(ids), [f"/{next(ids)}" for _ in range(1000)]
        edits = (Edit(path, Entry(f"{change}-{n}", 1), holders=("a1",)) for n, path in enumerate(paths))
        assert master.ask(Change(change, tuple(edits))) == Done()
        assert master.edits(*(Edit(path, None) for path in paths)) == Done()
        assert len(master.checks_in("a1").delete) == 1000
        master.checks_in("a1")
        return sys.getallocatedblocks()

    master = Master()
    master.joins("a1")
    gc.collect()
    objects = [store_and_remove_a_thousand() for _ in range(5)]
    assert objects[-1] - objects[1] < 1000  # Anything that is kept for each file would make it 3,000.


@pytest.mark.parametrize("reach", ["match", "children", "deep", "outline"])
@pytest.mark.parametrize("pattern", ["/", "/*", "/*/", "/*/*", "/**", "/**/x", "/**/x/**/*", "/**/*.d"])
def test_the_pages_of_a_listing_are_together_the_whole_listing(monkeypatch, pattern, reach):
    master = Master()
    blobs = [master.stores(path) for path in ("/a/x/x/b", "/a/x/y", "/a-b", "/a.txt", "/x/a/x", "/x/b", "/z")]
    master.joins("a1", bundles=(bundle(1, blobs[1], "/wc"), bundle(2, blobs[2], "/wc")))
    whole = master.ask(Find(pattern, reach)).files
    paths = [file.path for file in whole]
    assert paths and paths == sorted(set(paths), key=lambda path: path.split("/"))

    monkeypatch.setattr("framework.roles.metadata.catalogue.FOUND_AT_ONCE", 1)
    paged, start = [], "/"
    while start:
        found = master.ask(Find(pattern, reach, start=start))
        paged += found.files
        start = found.next_start
    assert paged == whole


def test_a_missed_check_in_starts_the_inventory_again():
    master = Master()
    master.joins("a1")
    next(master.numbers["a1"][1])
    assert master.checks_in("a1").start_again


def bundle(number, source, folder):
    return Bundle(f"derived-{number}", source, folder, number, (("stdout", 10, ""), (".status", 5, "")))


def test_derived_files_are_found_only_when_asked_for_and_follow_their_input():
    master = Master()
    blob = master.stores("/in/a")
    master.joins("a1", blob, bundles=(bundle(1, blob, "/wc"), bundle(2, "", "/job")))
    for pattern in ("/", "/*", "/**", "/in", "/in/*", "/in/a*", "/*/*"):
        assert master.blobs(pattern) == {"/in/a": blob}
    assert master.blobs("/in/*.d/*/*") == {"/in/a.d/wc/stdout": "derived-1"}
    assert master.blobs("/reduce").keys() == {"/reduce/job/stdout", "/reduce/job/.status"}
    assert master.checks_in("a1", bundles=(bundle(3, blob, "/wc"),)).delete == ("derived-1",)
    master.edits(Edit("/b", Entry(blob, 1)), Edit("/in/a", None))
    assert master.blobs("/b.d/wc/stdout") == {"/b.d/wc/stdout": "derived-3"}
    master.edits(Edit("/b", None))
    assert set(master.checks_in("a1").delete) == {blob, "derived-3"}
    assert master.joins("b1", bundles=(bundle(4, blob, "/sort"),)).delete == ("derived-4",)


def test_derived_files_never_mix_with_a_stored_folder_of_their_name():
    master = Master()
    stored = {path: master.stores(path) for path in ("/sources", "/sources.d/mine", "/reduce/part-00000")}
    master.joins("a1", bundles=(bundle(1, stored["/sources"], "/wc"), bundle(2, "", "/job")))
    for pattern in ("/reduce", "/reduce/*"):
        assert master.blobs(pattern).keys() == {"/reduce/part-00000"}
    for pattern in ("/sources.d", "/*.d"):
        assert master.blobs(pattern).keys() == {"/sources.d/mine"}


def test_the_oldest_derived_files_make_room():
    master = Master()
    bundles = [bundle(number, "", f"/{number}") for number in (3, 1, 4, 2)]
    master.ask(Change("init", settings=Settings(derived_bytes=2 * weight(bundles[0]))))
    assert master.joins("a1", bundles=tuple(bundles)).delete == ("derived-1", "derived-2")


def test_a_store_of_a_later_format_is_refused():
    master = Master(records=[Record(SETTINGS, (1, 1), encode(Settings(format=3)))])
    assert "format 3" in master.ask(Find("/")).reason
