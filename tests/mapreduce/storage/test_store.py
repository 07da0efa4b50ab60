"""Jobs that read and write store://."""

import gzip
import json
import os
from dataclasses import dataclass

import pytest

from framework.errors import ClusterError
from framework.protocol.store_messages import Absent, Change, StoreError
from framework.store.client import Store
from mapreduce import JobFailed, get_job, mapreduce, submit
from mapreduce.config import Mapper, MapReduce
from mapreduce.engines.local import LocalEngine
from mapreduce.errors import NoMatch
from mapreduce.options import RunOptions
from mapreduce.planning.builder import PlanBuilder
from mapreduce.shell.watcher import poll
from mapreduce.storage.manifest import Origin
from mapreduce.storage.store.derived import Derived
from mapreduce.tasks.output.commit import CommitParts, Destination
from tests.support.programs import python, until, write
from tests.support.store import copies, flip_a_byte, fm, ls, on_disk, put

pytestmark = pytest.mark.usefixtures("work")


def words(key, line):
    return [(word, 1) for word in line.split()]


def total(key, values):
    return sum(values)


@pytest.fixture
def root(engine, monkeypatch):
    """A folder of the test's own, in the store that the engine uses."""
    if engine.startswith("mr1-"):
        monkeypatch.setenv("MAPREDUCE_TOKEN", engine)
    return os.urandom(4).hex()


def test_a_job_reads_and_writes_the_store(engine, root):
    put(f"/{root}/in/a.txt", "x y\n" * 100_000), put(f"/{root}/in/b.gz", gzip.compress(b"y z\n"))
    put(f"/{root}/in/.hidden", "no\n"), put(f"/{root}/in/_SUCCESS", "no\n")
    out = f"store://{root}/out"
    for partitions in (3, 2):
        result = mapreduce(MapReduce(f"store://{root}/in", words, total, out, partitions=partitions), engine)
    assert result.files == [f"{out}/part-00000", f"{out}/part-00001"]
    assert (result.stats["input_files"], result.stats["skipped_files"]) == (2, 2)
    assert len(ls(out)) == 3
    assert json.loads(fm("cat", f"{out}/_SUCCESS"))["job"] == result.id
    again = mapreduce(MapReduce(f"{out}/*", lambda key, line: [tuple(line.split("\t"))]), engine)
    assert dict(again) == {"x": "100000", "y": "100001", "z": "1"}


def test_a_pattern_means_what_it_does_on_disk():
    def listed(pattern):
        builder = PlanBuilder("listing", LocalEngine(inline=True), RunOptions())
        try:
            return [os.path.normpath(f.name.removeprefix("store://")) for f in builder.list_files([pattern])]
        except NoMatch:
            return None
        finally:
            builder.discard()

    for name in ("top", ".history1", "_SUCCESS", "sub/x", "sub/.h", "sub/deep/y", ".git/c", "_temporary/t"):
        write(f"in/{name}", "x")
    fm("store", "in", "/")
    assert listed("store://in/.history*") == ["in/.history1"]
    assert listed("store://in/*/") == ["in/sub/deep/y", "in/sub/x"]
    hidden = (".*", ".g*/*", ".git", "**/.*", "*/.h", "?history1", "_*", "_SUCCESS", "_temporary/*", "*/t")
    for pattern in (*hidden, "", "*", "*/.", "*/*", "**", "**/", "**/*", "*/**", "**/**", "**/deep/", "top/"):
        assert listed(f"store://in/{pattern}") == listed(f"in/{pattern}"), pattern


def test_watching_takes_the_files_that_a_job_would():
    put("/in/.history1", "x"), put("/in/.git/c", "x"), put("/in/a", "x")
    look = next(poll(["store://in/.history*", "store://in", "store://none"], None))
    assert [list(stamps) for stamps in look.values()] == [["store://in/.history1"], ["store://in/a"], []]


def test_a_client_that_attaches_clears_what_a_failed_job_staged_in_its_cluster(cluster, monkeypatch, work):
    program = """
        import pathlib, time
        from mapreduce import MapReduce, submit

        def last_fails(_, line):
            while line == "last" and not pathlib.Path("go").exists():
                time.sleep(0.02)
            return [(line, 1 / (line != "last"))]

        job = MapReduce(["a", "b"], last_fails, None, "store://out", split_size=2 << 20)
        print(submit(job).id)
    """
    write("a", ("x" * 999 + "\n") * 5000), write("b", "last")
    token = cluster.up(workers=1).token
    job = python(write("job.py", program)).stdout.strip()
    until(lambda: on_disk(cluster.home))
    write("go", "")
    monkeypatch.setenv("MAPREDUCE_HOME", str(work / "elsewhere"))
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        get_job(job, token).wait()
    until(lambda: not on_disk(cluster.home))


def test_a_failed_run_leaves_the_earlier_output_and_no_blobs(home):
    def fussy(key, values):
        return 1 // (key != "bad")

    put("/in/a", "a b c d e f\n")
    job = MapReduce("store://in", words, fussy, "store://out", partitions=8)
    mapreduce(job, "inline")
    put("/in/b", "bad\n")
    before = fm("cat", "/out/*"), on_disk(home)
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        mapreduce(job, "inline")
    assert (fm("cat", "/out/*"), on_disk(home)) == before


@pytest.mark.parametrize(
    ("source", "folder", "cause"),
    [
        ("in", "in", "overlaps the input"),
        ("in", "in/out", "overlaps the input"),
        ("in/*", "/in/", "overlaps the input"),
        ("in", "", "the whole store"),
        ("in", "mine", "it holds notes, which no job wrote"),
        ("in", "mine/notes/out", "store://mine/notes is a file"),
        ("in/a", "out", "the output of another job"),
        ("in", "edited", "part-00000 has been changed"),
        ("in/*.txt", "new", "nothing matches it"),
    ],
)
def test_an_unsafe_output_folder_is_refused(source, folder, cause):
    put("/in/a", "x\n"), put("/mine/notes", "mine")
    for earlier in ("store://out", "store://edited"):
        mapreduce(MapReduce("store://in", words, total, earlier), "inline")
    put("/edited/part-00000", "edited")
    before = ls("-lR")
    with pytest.raises(JobFailed, match=cause):
        mapreduce(MapReduce(f"store://{source}", words, total, f"store://{folder}"), "inline")
    assert ls("-lR") == before


def test_of_two_jobs_that_write_one_folder_only_one_does(work):
    def slow(key, line):
        rival = "MapReduce('store://in', lambda key, line: [('rival', 1)], None, 'store://out')"
        python("-c", f"from mapreduce import *; from mapreduce.config import *; mapreduce({rival}, 'inline')")
        return [("slow", 1)]

    put("/in", "x")
    with pytest.raises(JobFailed, match="has written store://out since this one began"):
        mapreduce(MapReduce("store://in", slow, total, "store://out"), "inline")
    assert fm("cat", "/out/part-*") == b"rival\t1\n"


def test_damage_fails_the_job_even_if_its_code_swallows_errors(monkeypatch):
    class Careless(Mapper):
        def parse(self, lines):
            try:
                yield from enumerate(lines)
            except Exception:
                return

        def map(self, key, value):
            return [(value, 1)]

    monkeypatch.setattr("framework.store.client.PATIENCE_S", 0)
    put("/in", b"line\n" * 400_000)
    flip_a_byte(copies("/in")["worker-0"], 1_900_000)
    with pytest.raises(JobFailed, match="cannot read store://in: the copy on worker-0 is damaged"):
        mapreduce(MapReduce("store://in", Careless(), total), "inline")


def test_tasks_run_where_their_input_is(cluster):
    cluster.up(workers=2)
    fm("init", "--copies", 1)
    while len({min(copies(path)) for path in ls("-R")}) < 2:
        put(f"/{os.urandom(4).hex()}", "word\n" * 1000)
    for path in ls():
        result = mapreduce(MapReduce(f"store://{path}", words, total, split_size="1MB"))
        assert (dict(result), result.stats["store_bytes_fetched"]) == ({"word": 1000}, 0)
    # Embedded, the same store is read over the network.
    result = mapreduce(MapReduce(f"store://{path}", words, total), "inline")
    assert dict(result) == {"word": 1000}
    assert result.stats["store_bytes_fetched"] > 0


@dataclass
class Publishing:
    """A job that publishes two files beside each input, and one under /reduce."""

    pattern: str
    content: bytes = b"out"

    def plan(self, builder):
        files, derived, content = (
            builder.list_files([self.pattern]),
            Derived.of(builder.storage),
            self.content,
        )
        output = builder.open_output(None, Origin("", ""), False)

        def publish(task):
            (task.scratch / "out").write_bytes(content)
            for file in files:
                members = {"stdout": task.scratch / "out", ".status": file.name.encode()}
                task.counters["left out"] += len(derived.publish(task, file, "wc", members))
            derived.publish(task, None, output.job, {"stdout": b"reduced"})

        builder.add("commit", CommitParts((Destination(output, ()),)), 1, [builder.add("publish", publish)])


def test_derived_files_can_be_browsed_but_are_no_input(engine, root):
    put(f"/{root}/a", "a\n")
    for content in (b"old", b"new"):
        job = mapreduce(Publishing(f"store://{root}/*", content), engine).id
    assert ls(f"/{root}") == [f"/{root}/a", f"/{root}/a.d/"]
    assert ls("-R", f"/{root}/a.d") == [f"/{root}/a.d/wc/{name}" for name in ("", ".status", "stdout")]
    assert fm("cat", f"/{root}/a.d/wc/stdout", f"/reduce/{job}/stdout") == b"newreduced"
    for pattern, expected in ((root, {"a": 1}), (f"{root}/*", {"a": 1}), (f"{root}/*.d/wc/*", {"new": 1})):
        assert dict(mapreduce(MapReduce(f"store://{pattern}", words, total), engine)) == expected
    with pytest.raises(ClusterError, match=f"use rm -R on /{root}/a.d/wc"):
        fm("rm", f"/{root}/a.d/wc/stdout")
    fm("rm", "-R", f"/reduce/{job}", f"/{root}/a")
    assert ls(f"/{root}") == []
    assert f"/reduce/{job}/" not in ls("/reduce")


def test_derived_files_stay_within_their_room_and_go_with_their_input(home):
    fm("init", "--derived", "1MB")
    for number in range(20):
        put(f"/in/{number}", "x")
    assert mapreduce(Publishing("store://in", b"x" * 100_000), "inline").counters["left out"] == 0
    assert 300_000 < sum(path.stat().st_size for path in on_disk(home)) < 1 << 20
    assert mapreduce(Publishing("store://in", b"x" * 200_000), "inline").counters["left out"] == 20
    fm("rm", "-R", "/in", "/reduce")
    assert on_disk(home) == []


@dataclass
class Checkpointing:
    def plan(self, builder):
        output = builder.open_output("store://out", Origin("", ""), False)

        def save(task):
            for name in ("old", "new"):
                with output.create(name, task) as file:
                    file.write(name.encode() * 100_000)

        def restore(task):
            output.remove("old", task)
            with output.open("new", task) as file:
                task.counters["restored"] = file.read().count(b"new")

        builder.add(
            "commit",
            CommitParts((Destination(output, ()),)),
            1,
            [builder.add("restore", restore, 1, [builder.add("save", save)])],
        )


def test_staged_files_can_be_read_back_and_vanish_at_the_commit(home):
    assert mapreduce(Checkpointing(), "inline").counters["restored"] == 100_000
    assert ls("-R") == ["/out/", "/out/_SUCCESS"]
    assert len(on_disk(home)) == 1


def test_a_job_on_the_store_outlives_a_worker_and_the_master(cluster, work):
    def gated(key, line):
        (work / "started").touch()
        until(lambda: (work / "go").exists())
        return words(key, line)

    cluster.up(workers=2, backups=1)
    for number in range(6):
        put(f"/in/{number}", f"all {number}\n")
    job = submit(MapReduce("store://in", gated, total, "store://out", partitions=3))
    until((work / "started").exists)
    cluster.master.kill(), cluster.workers[0].kill()
    (work / "go").touch()
    job.wait()
    assert sorted(fm("cat", "/out/part-*").decode().splitlines()) == [
        *(f"{n}\t1" for n in range(6)),
        "all\t6",
    ]


def test_cached_results_are_found_again_by_content():
    def run():
        return mapreduce(MapReduce("store://in", words, total, cache=True), "local")

    put("/in", "a\n"), run()
    put("/in", "a\n")
    assert run().stats["map_tasks_reused"] == 1
    put("/in", "b\n")
    assert dict(run()) == {"b": 1}


def test_an_output_folder_with_a_part_of_another_job_is_not_read():
    put("/in", "x\n")
    mapreduce(MapReduce("store://in", words, total, "store://out"), "inline")
    put("/out/part-00007", "y\t1\n")
    with pytest.raises(JobFailed, match="part-00007 is not part of the output"):
        mapreduce(MapReduce("store://out/part-*"), "inline")


def test_a_store_that_does_not_answer_is_not_said_to_be_unwritten(monkeypatch):
    def tell_master(store, request):
        if not answers:
            raise Absent("No master answers.")
        tell(store, request)
        if isinstance(request, Change):
            answers.clear()
            raise StoreError("The answer was lost.")

    put("/in", "x\n")
    answers, tell = [True], Store.tell_master
    monkeypatch.setattr(Store, "tell_master", tell_master)
    monkeypatch.setattr("mapreduce.storage.store.output.StoreFolder.explain_lost_claim", lambda *_: None)
    with pytest.raises(
        JobFailed, match="not known whether the job has written store://out: No master answers"
    ):
        mapreduce(MapReduce("store://in", words, total, "store://out"), "inline")


def test_a_committer_that_wakes_after_its_retry_and_a_newer_job_changes_nothing(monkeypatch):
    def stall(store, request):
        if isinstance(request, Change):
            monkeypatch.setattr(Store, "tell_master", tell)
            tell(store, request)
            put("/in", "newer\n")
            python("-c", f"import mapreduce as m; m.mapreduce(m.MapReduce('store://in', **{options}))")
        tell(store, request)

    put("/in", "x\n")
    tell, options = Store.tell_master, {"output_folder": "store://out", "overwrite": True}
    monkeypatch.setattr(Store, "tell_master", stall)
    mapreduce(MapReduce("store://in", **options), "inline")
    assert fm("cat", "/out/part-*") == b"1\tnewer\n"
