"""A partitioned output is a table whose partitions are added, replaced and deleted one by one."""

import json
import os
import shutil
from datetime import date
from pathlib import Path

import pytest

from mapreduce import Items, JobFailed, MapReduce, formats, mapreduce, submit
from mapreduce.formats import Csv, JsonLines, Text
from mapreduce.storage import claims, folder, folder_commit
from mapreduce.storage.disk import DiskTree
from mapreduce.tasks.output import commit
from tests.support.jobs import failure, run
from tests.support.places import Bucket, Mounted, Store
from tests.support.programs import python, write

pytestmark = pytest.mark.usefixtures("work")

MON, TUE, WED = (date(2026, 3, day) for day in (2, 3, 4))


@pytest.fixture(params=["JsonLines", "Parquet"])
def kind(request):
    if request.param == "Parquet":
        pytest.importorskip("pyarrow", reason="needs the parquet extra")
    return getattr(formats, request.param)


@pytest.fixture
def parquet():
    pytest.importorskip("pyarrow", reason="needs the parquet extra")
    return formats.Parquet


def job(rows, out="out", kind=JsonLines, by="day", overwrite="partitions", mapper=None, **options):
    writer = kind(key=None, partition_by=by)
    return MapReduce(Items(rows), mapper, None, out, writer=writer, overwrite=overwrite, **options)


def load(days, *arguments, **options):
    """Write a row for each day, with its number."""
    rows = [{"day": day, "n": n} for day, n in days.items()]
    return mapreduce(job(rows, *arguments, **options), cluster="inline")


def table(source="out", kind=JsonLines):
    return [(row["day"], row["n"]) for _, row in run(source, reader=kind())]


def before_the_commit(monkeypatch, action):
    def prepare(*arguments):
        monkeypatch.setattr(commit, "_prepare", original)
        action()
        return original(*arguments)

    original = commit._prepare
    monkeypatch.setattr(commit, "_prepare", prepare)


def test_a_run_never_removes_a_partition_unless_it_is_told_to(place, capfd):
    load({MON: 1}, place.url, overwrite=False)
    with pytest.raises(JobFailed, match=r'overwrite="partitions"'):
        load({TUE: 2}, place.url, overwrite=False)
    assert table(place.url) == [(MON, 1)]
    result = load({TUE: 2}, place.url)
    assert "replacing 0 partitions and keeping 1" in capfd.readouterr().err
    assert [file.split("out/")[-1] for file in result.files] == ["day=2026-03-03/part-00000.jsonl"]
    assert table(place.url) == [(MON, 1), (TUE, 2)]
    load({WED: 3}, place.url, overwrite=True)
    assert table(place.url) == [(WED, 3)]


def test_the_same_job_may_write_all_its_partitions_again_and_more():
    load({MON: 1}, overwrite=False)
    load({MON: 2, TUE: 2}, overwrite=False)
    assert table() == [(MON, 2), (TUE, 2)]
    for days, by in (({}, "day"), ({MON: 3}, None)):
        with pytest.raises(JobFailed, match="that would remove 2 partitions, such as day=2026-03-02"):
            load(days, by=by, overwrite=False)


def test_any_partition_can_be_replaced_or_deleted_and_the_rest_keep_their_types_and_checks(place, kind):
    def write_a_day(day, n, **options):
        mapreduce(job([{"n": n}], f"{place.url}/day={day}/", kind, by=None, **options), cluster="inline")

    load({MON: 1, TUE: 1}, place.url, kind, partitions=2)
    write_a_day(MON, 2, overwrite=True)
    write_a_day(WED, 2, overwrite=False)
    load({TUE: 3}, place.url, kind)
    assert table(place.url, kind) == [(MON, 2), (TUE, 3), (WED, 2)]
    place.remove(f"day={MON}")
    place.remove(f"day={TUE}")
    assert table(place.url, kind) == table(f"{place.url}/day={WED}", kind) == [(WED, 2)]
    load({MON: 4}, place.url, kind)
    assert table(place.url, kind) == [(MON, 4), (WED, 2)]
    place.put(f"day={MON}/part-00007", "stray")
    assert "part-00007 is not part of the output" in failure(place.url, reader=kind())
    with pytest.raises(JobFailed, match="part-00007, which no _SUCCESS of ours lists"):
        load({MON: 5}, place.url, kind)
    load({WED: 5}, place.url, kind)
    assert table(f"{place.url}/day={WED}", kind) == [(WED, 5)]


def test_the_job_that_wrote_a_table_may_write_one_of_its_days_again():
    load({MON: 1, TUE: 1}, overwrite=False)
    mapreduce(job([{"n": 2}], f"out/day={MON}", by=None, overwrite=False), cluster="inline")
    assert table() == [(MON, 2), (TUE, 1)]


def test_a_partition_that_is_copied_elsewhere_keeps_its_types(kind):
    load({"007": 1, "x" * 300: 2}, kind=kind)
    for partition in Path("out").glob("day=*"):
        shutil.copytree(partition, Path("copy", partition.name))
    assert table("copy", kind) == [("007", 1), ("x" * 300, 2)]


def test_only_the_innermost_folders_that_a_run_writes_are_replaced(place):
    def rows(n, *pairs):
        return job([{"day": day, "shop": shop, "n": n} for day, shop in pairs], place.url, by=["day", "shop"])

    mapreduce(rows(1, (1, "a"), (1, "b"), (2, "a")), cluster="inline")
    mapreduce(rows(2, (1, "b")), cluster="inline")
    assert table(place.url) == [(1, 1), (1, 2), (2, 1)]


@pytest.mark.parametrize("value", ["Paris", "P" * 300])
def test_a_partition_is_known_by_its_value_however_its_folder_is_spelled(value):
    load({value: 1, value.lower(): 1})  # Beside the other, the first gets escapes.
    load({value: 2})
    assert sorted(table()) == [(value, 2), (value.lower(), 1)]


def test_a_folder_that_was_named_by_hand_is_replaced_by_its_value():
    load({1: 1})
    mapreduce(job([{"n": 1}], "out/day=02", by=None, overwrite=False), cluster="inline")
    load({2: 2})
    assert table() == [(1, 1), (2, 2)]


def test_a_folder_whose_name_was_cut_short_is_not_written_by_itself():
    load({"x" * 300: 1})
    with pytest.raises(JobFailed, match="its name is too short for its partition's value"):
        mapreduce(job([{"n": 2}], next(Path("out").glob("day=*")), by=None, overwrite=True), cluster="inline")


def test_a_disk_that_ignores_case_loses_no_partition_to_a_new_one(monkeypatch):
    monkeypatch.setattr(folder, "_ignores_case", lambda _: True)
    load({"Paris": 1})
    with pytest.raises(JobFailed, match="cannot tell day=Paris from day=paris"):
        load({"paris": 2})


def test_a_run_with_no_rows_or_only_none_leaves_the_table_as_it_is(place, kind):
    load({}, place.url, kind, overwrite=False)
    load({None: 0}, place.url, kind)
    load({MON: 1}, place.url, kind)
    before = place.names()
    assert load({}, place.url, kind).files == [] and place.names() == before
    load({None: 2}, place.url, kind)
    assert table(place.url, kind) == [(MON, 1), (None, 2)]


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([{"day": "2026-03-03", "n": 1}], {}, "column 'day' holds date values, and this run has str"),
        ([{"day": TUE, "n": 1}], {"by": "n"}, r"holds day=2026-03-02/, but partition_by is \['n'\]"),
        ([{"day": TUE, "n": 1}], {"kind": Csv}, "this run writes another format"),
        ([{"day": TUE, "n": 1}], {"by": None}, "needs a writer with partition_by"),
    ],
)
def test_partitions_that_do_not_fit_the_table_are_refused(rows, options, cause):
    load({MON: 1})
    with pytest.raises(JobFailed, match=cause):
        mapreduce(job(rows, **options), cluster="inline")
    assert table() == [(MON, 1)]


def test_partitions_are_not_added_to_what_is_no_table_of_ours():
    load({MON: 1}, "plain", by=None, overwrite=False)
    write("theirs/day=1/data.jsonl", "{}\n"), write("notes/todo.txt", "")
    for out, cause in {"plain": "is not partitioned", "theirs": "data.jsonl", "notes": "todo.txt"}.items():
        with pytest.raises(JobFailed, match=f"Cannot write to {out}: it holds .*{cause}"):
            load({2: 1}, out)


def test_new_parquet_partitions_get_the_columns_of_the_table(place, parquet):
    def add(row):
        return mapreduce(job([row], place.url, parquet), cluster="inline")

    add({"day": 1, "n": 0.5, "count": 1, "tags": ["a"]})
    add({"tags": None, "count": 2.0, "day": 2, "n": 7})
    add({"day": 3, "n": 1.5})
    assert repr([row for _, row in run(place.url, reader=parquet())][1:]) == repr(
        [{"n": 7.0, "count": 2, "tags": None, "day": 2}, {"n": 1.5, "count": None, "tags": None, "day": 3}]
    )
    for misfit, cause in (({"count": 2.5}, "'count'"), ({"count": "2"}, "both int64 and"), ({"x": 1}, "'x'")):
        with pytest.raises(JobFailed, match=f"(?s){cause}.*Nothing was written"):
            add({"day": 4} | misfit)


def write_into(out, rows, kind=JsonLines, by=None):
    return mapreduce(job(rows, out, kind, by=by, overwrite=True), cluster="inline")


def test_a_day_that_is_written_by_itself_gets_the_columns_of_the_table(place, parquet):
    load({2: 0.5}, place.url, parquet)
    write_into(f"{place.url}/day=0", [], parquet)
    write_into(f"{place.url}/day=1", [{"day": 1, "n": 1}], parquet)
    load({3: 3.5}, place.url, parquet)
    assert repr(table(place.url, parquet)) == "[(1, 1.0), (2, 0.5), (3, 3.5)]"
    for row, cause in (({"n": "x"}, "both double and"), ({"day": 5, "n": 1}, "its folder has '4'")):
        with pytest.raises(JobFailed, match=f"do not fit the table's other partitions: .*{cause}"):
            write_into(f"{place.url}/day=4", [row], parquet)


@pytest.mark.parametrize(
    ("out", "options", "cause"),
    [
        ("day=2026-3-3", {"by": "shop"}, "the folder day=2026-3-3 has no date value"),
        (f"day={TUE}", {}, r"Set partition_by=\['shop'\]"),
        (f"day={TUE}/shop=a", {"by": "day"}, "Set partition_by=None"),
        (f"day={TUE}", {"by": "shop", "kind": Csv}, "writes another format"),
    ],
)
def test_a_day_that_is_written_by_itself_must_fit_the_table(out, options, cause):
    row = {"day": MON, "shop": "a", "n": 1}
    mapreduce(job([row], by=["day", "shop"]), cluster="inline")
    with pytest.raises(JobFailed, match=cause):
        write_into(f"out/{out}", [row], **options)


def test_a_day_of_two_levels_that_is_written_with_no_rows_is_emptied(place, kind):
    rows = [{"day": day, "shop": "a", "n": 1} for day in (1, 2)]
    mapreduce(job(rows, place.url, kind, by=["day", "shop"]), cluster="inline")
    write_into(f"{place.url}/day=1", [], kind, by="shop")
    assert {name for name in place.names() if name.startswith("day=1/")} == {"day=1/_SUCCESS"}
    assert table(place.url, kind) == [(2, 1)]


def test_days_that_were_written_one_by_one_must_fit_the_first_run_that_gives_them_a_type():
    write_into(f"out/day={MON}", [{"n": 1}])
    with pytest.raises(JobFailed, match="the folder day=2026-03-02 has no int value"):
        load({7: 1})
    load({TUE: 2})
    assert table() == [(MON, 1), (TUE, 2)]


def test_a_column_that_began_with_only_none_is_named_as_the_cause(parquet):
    load({1: None}, kind=parquet)
    with pytest.raises(JobFailed, match="its column 'n' has no type"):
        load({2: 3}, kind=parquet)


@pytest.mark.parametrize("scheme", ["", "local://"])
def test_a_day_that_is_deleted_after_a_swap_was_cut_short_stays_deleted(work, monkeypatch, scheme):
    def fail(*_):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr("mapreduce.storage.bucket_commit.TURN_S", 0)
    out = f"{scheme}{work}/out"
    load({MON: 1}, out)
    with monkeypatch.context() as patch, pytest.raises(JobFailed, match="is incomplete"):
        patch.setattr("mapreduce.storage.bucket_commit.BucketFolder._mark", fail)
        patch.setattr(folder_commit, "flush_path", lambda path: "day=" in str(path) and fail())
        load({TUE: 2, WED: 2}, out)
    shutil.rmtree(f"out/day={TUE}")
    load({MON: 3}, out)
    assert table(out) == [(MON, 3), (WED, 2)]


@pytest.mark.parametrize("scheme", ["", "local://"])
def test_a_job_that_was_killed_in_a_days_own_folder_does_not_hold_up_the_table(work, scheme):
    out = f"{scheme}{work}/out"
    load({MON: 1}, out)
    write(f"out/day={MON}/_temporary/000000000000/staged", "of a job with no claim")
    load({MON: 2}, out)
    assert table(out) == [(MON, 2)] and not list(Path("out").rglob("_temporary"))


def test_a_run_that_replaces_every_partition_may_change_the_columns(parquet):
    load({1: 1}, kind=parquet)
    load({"1": "one"}, kind=parquet)
    assert table(kind=parquet) == [("1", "one")]


def test_a_run_that_is_refused_at_its_commit_keeps_its_work(place):
    def add(day, overwrite, **options):
        write("today.jsonl", f'{{"day": "{day}", "n": 1}}\n')
        return today(overwrite, **options)

    def today(overwrite, **options):
        writer = JsonLines(key=None, partition_by="day")
        step = MapReduce("today.jsonl", None, None, place.url, reader=JsonLines(), writer=writer)
        step.overwrite = overwrite
        return mapreduce(step, cluster="local", slots=1, **options)

    if isinstance(place, Bucket | Mounted):
        pytest.skip("there it is refused before any work")
    add("mon", False)
    with pytest.raises(JobFailed, match=r"(?s)would remove day=mon.*Nothing was written.*resume=True"):
        add("tue", False)
    stats = today("partitions", resume=True).stats
    assert stats["map_tasks_reused"] == stats["map_tasks"]
    assert table(place.url) == [("mon", 1), ("tue", 1)]


def test_jobs_that_replace_partitions_can_run_at_once(place, monkeypatch):
    load({MON: 1}, place.url)
    before_the_commit(monkeypatch, lambda: load({TUE: 2, WED: 2}, place.url))
    load({WED: 3}, place.url)
    assert table(place.url) == [(MON, 1), (TUE, 2), (WED, 3)]
    assert "_temporary" not in place.names()


def test_a_job_that_replaces_the_table_does_not_remove_a_day_that_came_meanwhile(place, monkeypatch):
    load({MON: 1}, place.url)
    before_the_commit(monkeypatch, lambda: load({TUE: 2}, place.url))
    with pytest.raises(JobFailed, match="since this one began"):
        load({WED: 3}, place.url, overwrite=True)
    assert table(place.url) == [(MON, 1), (TUE, 2)]


def test_a_day_that_another_job_is_writing_is_not_replaced(place, monkeypatch):
    if isinstance(place, Store):
        pytest.skip("there a job has no names until it commits")

    def replace_it():
        with pytest.raises(JobFailed, match=f"another job has begun to write day={MON}/"):
            load({MON: 2}, place.url)
        load({TUE: 2}, place.url)

    load({MON: 1}, place.url)
    before_the_commit(monkeypatch, replace_it)
    mapreduce(job([{"n": 3}], f"{place.url}/day={MON}", by=None, overwrite=True), cluster="inline")
    assert table(place.url) == [(MON, 3), (TUE, 2)]


def test_a_backfill_of_many_days_at_once_loses_none(engine):
    jobs = [submit(job([{"day": day, "n": day}]), cluster=engine) for day in range(4)]
    assert all(each.wait().files for each in jobs)
    assert table() == [(day, day) for day in range(4)]


def test_what_a_killed_job_staged_is_cleared_and_what_a_living_one_staged_is_not(monkeypatch):
    killed = """
        import os
        from mapreduce import Items, MapReduce, mapreduce
        mapreduce(MapReduce(Items([1]), lambda *_: os._exit(9), None, "out"), cluster="inline")
    """
    python(write("job.py", killed), check=False)
    write("out/_temporary/000000000000/claim", claims.new_claim("on a cluster", outlives_client=True))
    load({MON: 1})
    assert os.listdir("out/_temporary") == ["000000000000"]
    monkeypatch.setattr(claims, "LONGEST_JOB_S", 0)
    load({TUE: 1})
    assert not os.path.exists("out/_temporary")


def test_a_swap_of_partitions_that_is_cut_short_anywhere_is_never_read_in_half(monkeypatch, kind):
    def failing(call, left):
        def fail_in_turn(path, *arguments):
            if "/out/" in str(path) and next(left, None) is None:
                raise OSError(5, "Input/output error")
            return call(path, *arguments)

        return fail_in_turn

    old, new = [(MON, 1), (TUE, 1)], [(MON, 1), (TUE, 2), (WED, 2)]
    for steps in range(100):
        shutil.rmtree("out", ignore_errors=True)
        load(dict(old), kind=kind)
        with monkeypatch.context() as patch:
            left = iter(range(steps))
            cut_short = failing_within(failing, left)
            patch.setattr(folder, "roll_forward", cut_short)
            patch.setattr(folder_commit, "roll_forward", cut_short)
            try:
                load({TUE: 2, WED: 2}, kind=kind)
                break
            except JobFailed as error:
                assert "is incomplete" in str(error)
        for source in ("out", "out/day=*", f"out/day={TUE}") if steps else ():
            assert "a job is writing or replacing its parts" in failure(source, reader=kind())
        # A job into one of its partitions finishes it too.
        assert "ZeroDivisionError" in failure(
            Items([1]), lambda *_: 1 / 0, None, f"out/day={TUE}", overwrite=True
        )
        assert table(kind=kind) == new
    assert steps > 6 and table(kind=kind) == new


def failing_within(failing, left):
    """Return `roll_forward`, with a disk that fails for good after some of its steps."""
    roll_forward = folder.roll_forward

    def cut_short(*arguments, **options):
        with pytest.MonkeyPatch.context() as faults:
            for name in ("replace", "unlink"):
                faults.setattr(Path, name, failing(getattr(Path, name), left))
            roll_forward(*arguments, **options)

    return cut_short


def test_a_commit_that_falls_within_the_listing_of_a_table_is_noticed(monkeypatch):
    def children(tree, path, *arguments, **options):
        if "day=" in path:
            monkeypatch.setattr(DiskTree, "children", original)
            load({MON: 2, TUE: 2})
        return original(tree, path, *arguments, **options)

    load({MON: 1})
    original = DiskTree.children
    monkeypatch.setattr(DiskTree, "children", children)
    assert "it was changed while it was listed" in failure("out")


def test_a_commit_that_is_repeated_gives_the_same_result(place, monkeypatch, kind):
    def twice(self, task):
        results.append(original(self, task))
        return original(self, task)

    load({"z": 1}, place.url, kind)
    original, results = commit.CommitParts.__call__, []
    monkeypatch.setattr(commit.CommitParts, "__call__", twice)
    result = load({None: 1, "b": 2, "a b": 3, "a!": 4}, place.url, kind)
    (first,) = results
    assert [part["name"] for part in json.loads(first.outcome)["parts"]] == [
        file.split("out/")[-1] for file in result.files
    ]
    assert result.stats["records_written"] == 4


def test_like_input_gives_partition_folders_their_own_manifests_too(kind):
    for name in ("day=1/a", "day=2/a", "top"):
        write(f"in/{name}.txt", "x\n")
    run("in", None, None, "out", writer=kind(like_input=True))
    shutil.rmtree("out/day=1")
    assert len(list(run("out", reader=kind()))) == 2
    next(Path("out").glob("top.*")).unlink()
    assert "it lacks 1 of the parts" in failure("out")


def test_a_worker_that_cannot_see_the_table_has_it_checked_by_the_client(monkeypatch, parquet):
    load({1: 0.5}, kind=parquet)
    monkeypatch.setattr(folder.Folder, "_shared", lambda _: False)
    load({2: 1}, kind=parquet)
    assert repr(table(kind=parquet)) == "[(1, 0.5), (2, 1.0)]"


@pytest.mark.parametrize("rival", ["commits", "adds a file"])
def test_a_job_checks_all_its_outputs_before_it_touches_one(place, monkeypatch, rival):
    def step(out, word):
        return MapReduce(Items([word]), None, None, out, writer=Text(), overwrite=True)

    def interfere():
        if rival == "commits":
            mapreduce(step(place.url, "rival"), cluster="inline")
        else:
            place.put("part-00000", "the user's")

    mapreduce(step("first", "old"), cluster="inline")
    before_the_commit(monkeypatch, interfere)
    with pytest.raises(JobFailed, match="Nothing was written to first"):
        mapreduce([step("first", "new"), step(place.url, "new")], cluster="inline")
    assert Path("first/part-00000").read_text() == "1\told\n"
