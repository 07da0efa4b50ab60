import functools
import http.server
import os
import tarfile
import threading
import zipfile
from types import SimpleNamespace

import pytest

from framework.errors import TaskError
from mapreduce import Items, JobFailed, MapReduce, mapreduce
from mapreduce.files.bucket import open_bucket
from mapreduce.files.output import Commit, Committed, Manifest, Origin, Part, Request
from mapreduce.formats import Csv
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


def test_a_folder_is_listed_past_one_page_without_its_marker_or_its_neighbour(s3):
    for number in range(1001):
        s3.put(f"logs/{number:04}", f"{number}\n")
    s3.put("logs/", "")
    s3.put("logs-old/x", "old\n")
    assert lines("s3://bucket/logs") == [str(number) for number in range(1001)]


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


def test_requests_that_fail_are_tried_again(s3):
    s3.put("in", "a\n")
    faults = {
        ("GET", "/bucket/in"): (503, "SlowDown"),
        ("PUT", "/bucket/out/part-00000"): (500, "InternalError"),
    }
    s3.fault = lambda method, path: faults.pop((method, path), None)
    count("s3://bucket/in")
    assert (faults, s3.objects("out/")["part-00000"]) == ({}, b"a\t1\n")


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


def test_a_commit_that_cannot_be_finished_leaves_no_parts(s3):
    s3.fault = lambda *request: (
        (403, "AccessDenied") if request == ("PUT", "/bucket/out/part-00001") else None
    )
    with pytest.raises(JobFailed, match="cannot write to s3://bucket/out: AccessDenied"):
        count(list("abcdef"), partitions=2)
    assert s3.objects("out/") == {}


class Attempts:
    """The calls that tasks make, in any order that a test likes."""

    def __init__(self, job, scratch):
        self.bucket, self.task = (
            open_bucket(Request(OUT, job, Origin("", ""))),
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
    for repeat in (lambda: job.stage("late"), lambda: job.stage("later"), lambda: job.commit("first")):
        with pytest.raises(Committed):
            repeat()
    assert (list(found := s3.objects("out/")), found["part-00000"]) == (["_SUCCESS", "part-00000"], b"second")
    assert not s3.uploads()


def test_a_commit_that_was_cut_short_is_finished_by_the_next_attempt(s3, tmp_path):
    job = Attempts("job", tmp_path)
    job.stage("first")
    s3.fault = lambda *request: (403, "AccessDenied") if request == ("PUT", "/bucket/out/_SUCCESS") else None
    with pytest.raises(TaskError):
        job.commit("first")
    s3.fault = lambda *request: None
    with pytest.raises(Committed):
        job.commit("first")
    assert list(s3.objects("out/")) == ["_SUCCESS", "part-00000"]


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
    assert one.bucket.abandon() is None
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


def test_output_that_the_tasks_cannot_see_is_an_error():
    with pytest.raises(JobFailed, match="same place on every machine"):
        count(["a"], "memory://out", cluster="local")


def test_a_web_server_without_ranges_is_read_too(work, monkeypatch):
    pytest.importorskip("aiohttp", reason="comes with the s3 extra")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write("a.txt", "x\ny\nz\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=work)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as web:
        threading.Thread(target=web.serve_forever, args=[0.01], daemon=True).start()
        try:
            assert lines(f"http://127.0.0.1:{web.server_port}/a.txt", split_size=2) == ["x", "y", "z"]
            with pytest.raises(JobFailed, match="404"):
                lines(f"http://127.0.0.1:{web.server_port}/b.txt")
        finally:
            web.shutdown()


def test_a_web_server_with_ranges_is_read_by_the_tasks(s3):
    import fsspec

    fsspec.filesystem("s3").pipe_file("bucket/a.txt", b"x" * 300_000 + b"\ny\n", ACL="public-read")
    result = mapreduce(MapReduce(f"{os.environ['AWS_ENDPOINT_URL']}/bucket/a.txt"), cluster="inline")
    assert [(number, len(line)) for number, line in result] == [(1, 300_000), (2, 1)]
    assert result.stats["remote_bytes"] >= 300_000
