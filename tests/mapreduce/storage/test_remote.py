import os
import sys
import tarfile
import zipfile
from types import SimpleNamespace

import pytest

from framework.blocks import BlockWriter
from framework.errors import TaskError, WorkerFault
from mapreduce import Items, JobFailed, MapReduce, mapreduce
from mapreduce.compat.streaming.job import StreamingJob
from mapreduce.formats import Csv
from mapreduce.storage import remote
from mapreduce.storage.bucket import open_bucket
from mapreduce.storage.commits import Commit
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.manifest import Manifest, Origin, Part
from mapreduce.storage.output import Committed, OutputRequest
from tests.support.disks import damage_when_read
from tests.support.jobs import failure
from tests.support.programs import parts, write
from tests.support.s3 import SECRET, serving

OUT = "s3://bucket/out"


@pytest.fixture(scope="module")
def server():
    with serving() as s3:
        yield s3


@pytest.fixture
def s3(server):
    server.backend.reset()
    server.backend.create_bucket("bucket", "us-east-1")
    server.requests.clear()
    server.fault = lambda method, path: None
    return server


def lines(source, cluster="inline", **options):
    return [line for _, line in mapreduce(MapReduce(source, **options), cluster=cluster)]


def count(source, output=OUT, cluster="inline", mapper=lambda _, word: [(word, 1)], **options):
    source = Items(source) if isinstance(source, list) else source
    return mapreduce(MapReduce(source, mapper, lambda _, ones: sum(ones), output, **options), cluster=cluster)


def test_a_folder_is_listed_past_one_page_without_its_marker_or_its_neighbour(s3, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "10")
    for number in range(11):
        s3.put(f"logs/{number:04}", f"{number}\n")
    s3.put("logs/", "")
    s3.put("logs-old/x", "old\n")
    continued = []
    s3.fault = lambda *_: continued.append("continuation-token" in s3.query())
    assert lines("s3://bucket/logs") == [str(number) for number in range(11)]
    assert any(continued)


def test_patterns_names_and_hidden_files_work_as_on_a_disk(s3):
    for key in ("in/a[1].txt", "in/a1.txt", "in/sub/b.log", "in/.c.txt", "in/_SUCCESS", "in/_temporary/j/x"):
        s3.put(key, key)
    assert (
        lines("s3://bucket/in/") == lines("s3://bucket/in/*") == ["in/a1.txt", "in/a[1].txt", "in/sub/b.log"]
    )
    assert lines("s3://bucket/in/*.txt") == ["in/a1.txt", "in/a[1].txt"]
    assert lines(["s3://bucket/in/a[1].txt", "s3://bucket/in/.c.txt"]) == ["in/.c.txt", "in/a[1].txt"]
    for missing, cause in (
        ("bucket/i", "no such file"),
        ("bucket/in/*.csv", "nothing matches"),
        ("bucket/in/*SUCCESS", "only hidden"),
        ("none/a", ""),
    ):
        with pytest.raises(JobFailed, match=f"Cannot read the input s3://.*{cause}"):
            lines(f"s3://{missing}")


def test_a_large_object_is_read_in_ranges(s3):
    s3.put("t.csv", content := "n,t\n" + "".join(f'{n},"{"x" * 2000}\n"\n' for n in range(4000)))
    config = MapReduce(
        "s3://bucket/t.csv", lambda path, row: [(path, row["n"])], reader=Csv(), split_size="4MB"
    )
    result = mapreduce(config, cluster="inline")
    assert list(result) == [("s3://bucket/t.csv", str(n)) for n in range(4000)]
    spans = [span.removeprefix("bytes=").split("-") for method, _, span in s3.requests if method == "GET"]
    assert max(int(last) - int(first) for first, last in spans) < 0.6 * len(content)


@pytest.mark.parametrize("size", [1, 300_000])
def test_an_object_that_is_rewritten_during_the_job_is_an_error(s3, size):
    s3.put("in/a", "a")
    s3.put("in/b", "b" * size)
    with pytest.raises(JobFailed, match="in/b was changed while the job ran"):
        lines("s3://bucket/in", mapper=lambda _, line: put_later(size))


def put_later(size):
    import fsspec

    fsspec.filesystem("s3").pipe_file("bucket/in/b", b"c" * size)


def test_each_request_is_tried_again_after_a_passing_fault(s3, monkeypatch):
    monkeypatch.setattr("mapreduce.storage.retries.FIRST_PAUSE_S", 0)
    s3.put("in/a", "a\n"), s3.put("in/b", "b\n" * 150_000)

    faults = set()

    def first_time(method, path):
        if (method, path) in faults:
            return None
        faults.add((method, path))
        conditional = method == "PUT" and path.endswith(("commit.json", "_SUCCESS"))
        return (409, "ConditionalRequestConflict") if conditional else (500, "InternalError")

    s3.fault = first_time
    assert not count("s3://bucket/in").notes
    assert s3.objects("out/")["part-00000"] == b"a\t1\nb\t150000\n"


def test_a_listing_that_is_refused_is_never_taken_for_an_empty_folder(s3):
    for day in "123":
        s3.put(f"logs/{day}/a.txt", day)
    assert lines("s3://bucket/logs/*/*.txt") == ["1", "2", "3"]
    s3.fault = lambda *_: (403, "AccessDenied") if s3.query().get("prefix") == ["logs/2/"] else None
    with pytest.raises(JobFailed, match="AccessDenied"):
        lines("s3://bucket/logs/*/*.txt")


def test_a_name_may_be_both_an_object_and_a_folder(s3):
    s3.put("in/m", "object"), s3.put("in/m/x.txt", "inside"), s3.put("n", ""), s3.put("n//y", "marked")
    assert lines("s3://bucket/in/m/") == lines("s3://bucket/in/*/") == ["inside"]
    assert lines("s3://bucket/in/m") == ["object"]
    assert lines("s3://bucket/in") == lines("s3://bucket/in/*") == ["object", "inside"]
    assert lines("s3://bucket/n") == ["marked"]


def test_a_key_may_hold_two_colons(s3):
    s3.put("logs/app::x", "x\n")
    for source in ("logs", "logs/app::x", "logs/app::*"):
        assert lines(f"s3://bucket/{source}") == ["x"]


def test_a_worker_that_lacks_the_package_or_credentials_is_at_fault_itself(s3, monkeypatch, tmp_path):
    import fsspec

    file = InputFile("in", "s3://bucket/in", 1, remote.RemoteStamp("s3://bucket/in", "bucket/in", {}))
    job = Attempts("job", tmp_path)

    def check(kind, cause):
        for request in (lambda: remote.open_file(file, None), lambda: job.stage("part")):
            with pytest.raises(kind, match=cause):
                request()

    s3.fault = lambda *_: (403, "AccessDenied")
    check(TaskError, "AccessDenied")
    s3.fault = lambda *_: (403, "InvalidAccessKeyId")
    check(WorkerFault, "InvalidAccessKeyId")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    fsspec.filesystem("s3").clear_instance_cache()
    try:
        check(WorkerFault, "Unable to locate credentials")
    finally:
        fsspec.filesystem("s3").clear_instance_cache()
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "s3")
    monkeypatch.setitem(sys.modules, "s3fs", None)
    check(WorkerFault, "install mapreduce with its `s3` extra")


def test_hdfs_with_no_jvm_is_one_clear_error(monkeypatch):
    def load(url):
        raise OSError("Unable to load libjvm\ndlopen(/usr/java/latest/libjvm.so) failed: no such file")

    monkeypatch.setattr("mapreduce.storage.urls._file_system", load)
    error = failure("hdfs://localhost/logs")
    assert "HDFS needs libjvm, which was not found" in error
    assert "dlopen" not in error


def test_the_shared_scratch_of_dask_is_tried_again_too(s3, monkeypatch, tmp_path):
    pytest.importorskip("distributed", reason="needs the dask extra")
    from mapreduce.engines.external.scratch import SharedScratch

    monkeypatch.setattr("mapreduce.storage.retries.FIRST_PAUSE_S", 0)
    s3.fault = lambda *_: (500, "InternalError") if s3.requests.count(s3.requests[-1]) == 1 else None
    shared, blocks = SharedScratch("s3://bucket/scratch"), BlockWriter(tmp_path)
    blocks.append(0, b"frame")
    blocks.publish(tmp_path / "run")
    shared.write("name", b"content")
    shared.take_blocks(tmp_path / "run", "run")
    (block,) = shared.blocks(["run"], range(1), tmp_path / "pulled")
    assert (shared.read("name"), list(map(bytes, block.frames()))) == (b"content", [b"frame"])


def test_a_part_that_is_damaged_before_its_upload_is_written_again(s3, monkeypatch):
    count(list("abcdef"), partitions=1)
    expected = s3.objects("out/")["part-00000"]
    damaged = damage_when_read(monkeypatch, "part-")
    count(list("abcdef"), partitions=1, overwrite=True)
    assert damaged and s3.objects("out/")["part-00000"] == expected


def test_the_manifest_is_written_last_and_nothing_else_stays(s3):
    result = count(list("abcdef"), partitions=2, cluster="local")
    assert result.files == [f"{OUT}/part-00000", f"{OUT}/part-00001"]
    assert list(s3.objects("out/")) == ["_SUCCESS", "part-00000", "part-00001"]
    assert [path for method, path, _ in s3.requests if method == "PUT"][-1] == "/bucket/out/_SUCCESS"
    assert sorted(lines(OUT)) == [f"{letter}\t1" for letter in "abcdef"]


def test_earlier_output_is_replaced_only_on_request_and_only_by_a_job_that_succeeds(s3):
    count(list("abcdef"), partitions=3)
    earlier = s3.objects("out/")
    with pytest.raises(JobFailed, match="overwrite=True"):
        count(list("abcdef"), partitions=3)
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        config = MapReduce(
            Items("ab"),
            lambda n, _: [(n, n)],
            lambda n, _: 1 / (n - 2),
            OUT,
            overwrite=True,
            partitioner=lambda n: n,
        )
        mapreduce(config, cluster="inline")
    assert s3.objects("out/") == earlier
    count(["z"], overwrite=True)
    assert list(s3.objects("out/")) == ["_SUCCESS", "part-00000"]


def test_a_folder_with_other_files_or_with_the_input_is_always_refused(s3):
    s3.put("out/notes", "mine")
    for source, output, cause in (
        (["a"], OUT, "notes, which no job wrote"),
        (["a"], f"{OUT}/notes", "it is a file"),
        ("s3a://bucket/out", f"{OUT}/sub", "overlaps the input"),
    ):
        with pytest.raises(JobFailed, match=cause):
            count(source, output, overwrite=True)
    assert s3.objects("") == {"out/notes": b"mine"}


def refuse(s3, *requests):
    s3.fault = lambda *request: (403, "AccessDenied") if request in requests else None


def test_an_overwrite_whose_copies_are_refused_is_told_truly_and_is_no_input(s3):
    count(list("abcdef"), partitions=3)
    refuse(s3, ("PUT", "/bucket/out/part-00001"), ("PUT", "/bucket/out/part-00002"))
    with pytest.raises(JobFailed, match=r"AccessDenied.\nThe commit to s3://bucket/out is incomplete"):
        count(list("uvwxyz"), partitions=3, overwrite=True)
    for source in (OUT, f"{OUT}/part-*", "s3://bucket/*/*", "s3://bucket/**"):
        with pytest.raises(JobFailed, match="input s3://bucket/out: a job is writing or replacing its parts"):
            lines(source)


def test_a_clean_up_that_is_refused_after_a_whole_commit_is_a_note(s3):
    s3.fault = lambda method, _: (403, "AccessDenied") if method == "DELETE" else None
    (note,) = count(["a"]).notes
    assert note == f"The output is complete, but _temporary in {OUT} could not be cleaned up: AccessDenied."
    assert lines(OUT) == ["a\t1"]
    refuse(s3)
    assert not count(["b"], overwrite=True).notes
    assert list(s3.objects("out/")) == ["_SUCCESS", "part-00000"]


def test_a_bucket_that_stops_answering_is_not_said_to_be_unwritten(s3):
    def fail_after_the_manifest(method, path):
        return (403, "AccessDenied") if "_SUCCESS" in s3.objects("out/") else None

    s3.fault = fail_after_the_manifest
    with pytest.raises(JobFailed, match="It is not known whether the job has written s3://bucket/out"):
        count(["a"])


def test_a_large_part_is_copied_in_pieces(s3, monkeypatch):
    monkeypatch.setattr("mapreduce.storage.objects.s3.COPY_BYTES", 100)
    monkeypatch.setattr("moto.s3.models.S3_UPLOAD_PART_MIN_SIZE", 100)
    count([word := "0123456789" * 25])
    assert s3.requests.count(("PUT", "/bucket/out/part-00000", None)) == 3
    assert (lines(OUT), s3.uploads()) == ([f"{word}\t1"], {})


class Attempts:
    """The calls that tasks make, in any order that a test likes."""

    def __init__(self, job, scratch):
        self.bucket, self.task = (
            open_bucket(OutputRequest(OUT, job, Origin("", ""))),
            SimpleNamespace(scratch=scratch),
        )

    def stage(self, name):
        with self.bucket.create(name, self.task) as file:
            file.write(name.encode())

    def commit(self, name):
        manifest = Manifest(1, self.bucket.job, self.bucket.origin, (Part("part-00000", len(name), 1, ""),))
        return self.bucket.commit(Commit(manifest, (name,)), self.task)


def test_repeated_killed_and_late_attempts_leave_nothing_behind(s3, tmp_path):
    import fsspec

    job = Attempts("job", tmp_path)
    job.stage("first")
    job.stage("second")
    fsspec.filesystem("s3").call_s3(
        "create_multipart_upload", Bucket="bucket", Key="out/_temporary/job/killed"
    )
    assert s3.uploads()

    def commit_meanwhile(method, path):
        if (method, path) == ("PUT", "/bucket/out/_temporary/job/late"):
            job.commit("second")

    s3.fault = commit_meanwhile
    for name in ("late", "later"):
        with pytest.raises(Committed):
            job.stage(name)
    assert job.commit("first").parts[0].size_bytes == len("second")
    assert (list(found := s3.objects("out/")), found["part-00000"]) == (["_SUCCESS", "part-00000"], b"second")
    assert not s3.uploads()


def test_new_output_is_kept_when_the_store_refuses_the_rest_of_a_commit(s3):
    s3.put("in", "a\n")
    count("s3://bucket/in")
    s3.put("in", "b\n")
    s3.fault = lambda *request: (403, "AccessDenied") if request == ("PUT", "/bucket/out/_SUCCESS") else None
    with pytest.raises(JobFailed, match="is incomplete"):
        count("s3://bucket/in", overwrite=True)
    s3.fault = lambda *request: None
    with pytest.raises(JobFailed, match="overwrite=True"):
        count("s3://bucket/in")
    assert (list(found := s3.objects("out/")), found["part-00000"]) == (["_SUCCESS", "part-00000"], b"b\t1\n")


def test_a_staged_file_can_be_read_again_and_removed(s3, tmp_path):
    job = Attempts("job", tmp_path)
    job.stage("kept")
    with job.bucket.open("kept", job.task) as file:
        assert file.read() == b"kept"
    job.bucket.remove("kept", job.task)
    assert list(s3.objects("out/")) == ["_temporary/job/claim"]


def test_of_two_jobs_that_write_one_folder_only_one_commits(s3, tmp_path):
    one, two = Attempts("one", tmp_path), Attempts("two", tmp_path)
    one.stage("1")
    two.stage("2")

    def overtake(method, path):
        if (method, path) == ("PUT", "/bucket/out/_temporary/commit.json"):
            s3.fault = lambda *request: None
            two.commit("2")

    s3.fault = overtake
    with pytest.raises(TaskError, match="job two has written"):
        one.commit("1")
    assert one.bucket.abandon() == (None, f"{OUT} holds the output of job two.")
    assert (list(found := s3.objects("out/")), found["part-00000"]) == (["_SUCCESS", "part-00000"], b"2")


def test_a_cluster_reads_and_writes_s3_and_stores_no_credentials(s3, cluster, home, capfd):
    s3.put("in", "a\nb\na\n")
    cluster.up(workers=1)
    assert count("s3://bucket/in", cluster=None).engine == "cluster"
    assert s3.objects("out/")["part-00000"] == b"a\t2\nb\t1\n"
    s3.fault = lambda *request: (403, f"Refused {SECRET}") if request == ("GET", "/bucket/in") else None
    with pytest.raises(JobFailed, match=r"Refused \$AWS_SECRET_ACCESS_KEY"):
        lines("s3://bucket/in", cluster=None)
    stored = b"".join([*s3.objects("").values(), *(p.read_bytes() for p in home.rglob("*") if p.is_file())])
    assert b"s3://bucket/in" in stored
    assert SECRET.encode() not in stored + capfd.readouterr().err.encode()


@pytest.mark.parametrize(
    "url",
    [
        "s3://id:hunter2@bucket/a",
        "s3://id:hunter2/x@bucket/a",
        "ftp://me:hunter2@127.0.0.1:1/a",
        "zip://a::http://hunter2@127.0.0.1:1/a.zip",
        "http://127.0.0.1:1/a?X-Amz-Signature=hunter2",
    ],
)
def test_a_url_with_a_password_is_refused_and_not_repeated(s3, url, capfd):
    for source, output in ((url, None), (["a"], url)):
        with pytest.raises(JobFailed, match="holds a password") as failure:
            count(source, output)
        assert "hunter2" not in f"{failure.value}{failure.value.__cause__}{capfd.readouterr()}"


def test_other_file_systems_work_as_input_and_output(work):
    with zipfile.ZipFile("in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", "x\ny\n")
        archive.writestr("b.txt", "x\n")
    for partitions in (2, 1):
        count(f"zip://*.txt::{work}/in.zip", f"local://{work}/out", partitions=partitions, overwrite=True)
    assert parts("out") == {"part-00000": b"x\t2\ny\t1\n"}
    assert sorted(path.name for path in (work / "out").iterdir()) == ["_SUCCESS", "part-00000"]


def test_a_file_in_a_compressed_archive_is_not_decompressed_again(work):
    with tarfile.open("in.tar.gz", "w:gz") as archive:
        archive.add(write("a.txt", "x\n"))
    assert lines(f"tar://*.txt::{work}/in.tar.gz") == ["x"]


def test_the_dot_before_the_names_in_a_tar_hides_nothing(work):
    with tarfile.open("in.tar", "w") as archive:
        archive.add(write("a.txt", "x\n"), "./a.txt")
    assert lines(f"tar://::{work}/in.tar") == ["x"]


def test_the_cache_notices_a_member_that_changes_at_the_same_size(work):
    def run(content):
        with zipfile.ZipFile("in.zip", "w") as archive:
            archive.writestr(zipfile.ZipInfo("a.txt"), content)
        with tarfile.open("in.tar", "w") as archive:
            os.utime(path := write("a.txt", content), (1, 1))
            archive.add(path, "a.txt")
        sources = [f"{kind}://a.txt::{work}/in.{kind}" for kind in ("tar", "zip")]
        result = mapreduce(MapReduce(sources, lambda _, line: [(line, 1)], cache=True), cluster="local")
        return [line for line, _ in result], result.stats.get("map_tasks_reused", 0)

    assert [run("old"), run("new"), run("new")] == [(["old"] * 2, 0), (["new"] * 2, 0), (["new"] * 2, 1)]


def test_output_that_the_tasks_cannot_see_is_an_error():
    with pytest.raises(JobFailed, match="same place on every machine"):
        count(["a"], "memory://out", cluster="local")


def test_a_web_server_with_ranges_is_read_by_the_tasks(s3):
    import fsspec

    fsspec.filesystem("s3").pipe_file("bucket/a.txt", b"x" * 300_000 + b"\ny\n", ACL="public-read")
    result = mapreduce(MapReduce(f"{os.environ['AWS_ENDPOINT_URL']}/bucket/a.txt"), cluster="inline")
    assert [(number, len(line)) for number, line in result] == [(1, 300_000), (2, 1)]
    assert result.stats["remote_bytes"] >= 300_000


@pytest.mark.parametrize("output", [OUT, "store://out"])
def test_a_hidden_manifest_is_kept_and_known_again(s3, work, output):
    words = ["-input", str(write("in", "a\t1\n")), "-output", output]
    mapreduce(StreamingJob(words), "inline")
    assert (lines(output), lines(f"{output}/_SUCCESS")) == (["a\t1"], [])
    with pytest.raises(JobFailed, match="holds the output of another job"):
        mapreduce(StreamingJob([*words, "-mapper", "cat"]), "inline")
    count(["b"], output, overwrite=True)
    assert lines(output) == ["b\t1"]
    with pytest.raises(JobFailed, match="mapreduce-manifest"):
        lines(f"{output}/.mapreduce-manifest")
