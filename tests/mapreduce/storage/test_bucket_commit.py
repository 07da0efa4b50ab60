"""The commit to a bucket, with a fault or a stall at each of its requests.

S3 is a model here, beneath the real s3fs, since moto is slow and ignores the conditions of a copy.
"""

import asyncio
import hashlib
import itertools
import json
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import fsspec
import pytest
from xxhash import xxh3_64_hexdigest

from framework.errors import TaskError
from mapreduce import JobFailed
from mapreduce.storage import objects, remote
from mapreduce.storage.bucket import open_bucket
from mapreduce.storage.client import StorageClient
from mapreduce.storage.commits import Commit
from mapreduce.storage.manifest import FORMAT_VERSION, Manifest, Origin, Part
from mapreduce.storage.output import Committed, OutputRequest

s3fs = pytest.importorskip("s3fs", reason="needs the s3 extra")
pytestmark = pytest.mark.peers

OUT = "model://bucket/out"
OLD, NEW = [b"old0", b"old1", b"old2"], [b"new0", b"new1"]


def refusal(status, code):
    from botocore.exceptions import ClientError

    error = {"Code": code, "Message": code, "Condition": "If-None-Match"}
    reply = {"Error": error, "ResponseMetadata": {"HTTPStatusCode": status}}
    return s3fs.errors.translate_boto_error(ClientError(reply, ""))


class Model:
    def __init__(self):
        self.keys, self.writes = {}, itertools.count()
        self.generations = False  # or else an ETag follows the content
        self.intercept = None
        self.folder, self.empty_table = "", b""

    def serve(self, operation, request):
        def carry_out():
            return getattr(self, operation)(SimpleNamespace(**{"Range": None} | request))

        return self.intercept(operation, request, carry_out) if self.intercept else carry_out()

    def stored(self, key):
        if key not in self.keys:
            raise refusal(404, "NoSuchKey")
        return self.keys[key]

    def check(self, request):
        if "IfNoneMatch" in vars(request) and request.Key in self.keys:
            raise refusal(412, "PreconditionFailed")
        if "IfMatch" in vars(request) and request.IfMatch != self.stored(request.Key)[1]:
            raise refusal(412, "PreconditionFailed")

    def put_object(self, request):
        self.check(request)
        tag = f'"{next(self.writes) if self.generations else hashlib.md5(request.Body).hexdigest()}"'
        self.keys[request.Key] = request.Body, tag
        return {"ETag": tag}

    def copy_object(self, request):
        request.Body = vars(request).get("Body") or self.stored(request.CopySource["Key"])[0]
        return {"CopyObjectResult": self.put_object(request)}

    def create_multipart_upload(self, request):
        return {"UploadId": ""}

    def upload_part_copy(self, request):
        self.piece = self.stored(request.CopySource["Key"])[0]
        return {"CopyPartResult": {"ETag": ""}}

    def complete_multipart_upload(self, request):
        return self.put_object(SimpleNamespace(**vars(request), Body=self.piece))

    def delete_object(self, request):
        self.check(request)
        self.keys.pop(request.Key, None)

    def head_object(self, request):
        content, tag = self.stored(request.Key)
        return {"ETag": tag, "ContentLength": len(content)}

    def get_object(self, request):
        content, tag = self.stored(request.Key)
        return {"ETag": tag, "Body": SimpleNamespace(read=lambda: asyncio.sleep(0, content), close=lambda: 0)}

    def list_objects_v2(self, request):
        files, folders = [], set()
        for key, (content, tag) in sorted(self.keys.items()):
            name, slash, _ = key.removeprefix(request.Prefix).partition("/")
            if key.startswith(request.Prefix) and slash and vars(request).get("Delimiter"):
                folders.add(f"{request.Prefix}{name}/")
            elif key.startswith(request.Prefix):
                files.append({"Key": key, "Size": len(content), "ETag": tag})
        return {"Contents": files, "CommonPrefixes": [{"Prefix": folder} for folder in sorted(folders)]}

    def list_multipart_uploads(self, request):
        return {}

    def published(self):
        return {key: content for key, (content, _) in self.keys.items() if "_temporary" not in key}


@pytest.fixture
def model(monkeypatch):
    model = Model()

    class System(s3fs.S3FileSystem):
        protocol = ("s3", "model")

        async def _call_s3(self, operation, *_, **request):
            if model.intercept:  # which may make requests of its own
                return await asyncio.to_thread(model.serve, operation, request)
            return model.serve(operation, request)

        def call_s3(self, operation, *_, **request):
            return model.serve(operation, request)

        async def set_session(self, *_, **__):
            raise AssertionError("the model has no server")

    fsspec.register_implementation("model", System, clobber=True)
    monkeypatch.setattr("mapreduce.storage.objects.base.REQUESTS_AT_ONCE", 1)
    monkeypatch.setattr("mapreduce.storage.bucket_commit.TURN_S", 0)
    monkeypatch.setattr("mapreduce.storage.retries.FIRST_PAUSE_S", 0)
    return model


class Job:
    """With its parts staged."""

    def __init__(self, model, name, contents, overwrite=True):
        self.bucket = open_bucket(OutputRequest(OUT, name, Origin("", ""), overwrite))
        names = [model.folder.format(each.decode()) + f"part-{n}" for n, each in enumerate(contents)]
        staged = tuple(f"part-{n}" for n in range(len(contents)))
        parts = [
            Part(name, len(each), 1, xxh3_64_hexdigest(each))
            for name, each in zip(names, contents, strict=True)
        ]
        for file, content in zip(staged, contents, strict=True):
            model.put_object(SimpleNamespace(Key=f"out/_temporary/{name}/{file}", Body=content))
        types, stats = {"k": "str"} if model.folder else {}, {"records_written": len(parts)}
        manifest = Manifest(
            FORMAT_VERSION, name, Origin("", ""), tuple(parts), stats=stats, partition_by=types
        )
        self.request = Commit(manifest, staged, model.empty_table)

    def commit(self):
        try:
            return self.bucket.commit(self.request, None)
        except Committed as committed:
            return committed.manifest


def read(model):
    """The parts that a next job would get, or None if it would refuse the folder."""
    try:
        files = remote.list_files(OUT, StorageClient("reader", Path, None)).files
    except JobFailed as error:
        assert "to read what is there" in str(error)
        return None
    return [model.keys[file.name.removeprefix("model://bucket/")][0] for file in files]


def at_each_request(model, disturb, earlier=OLD, action=Job.commit, new=NEW, overwrite=True):
    """Yields a job, and what `action` gave, once for each request that the action makes."""
    for target in itertools.count():
        model.keys.clear()
        if earlier:
            Job(model, "old", earlier).commit()
        job, numbers = Job(model, "new", new, overwrite), itertools.count()

        def intercept(operation, request, carry_out, job=job, numbers=numbers, target=target):
            if next(numbers) < target:
                return carry_out()
            model.intercept = None
            return disturb(job, operation, request, carry_out)

        model.intercept, result = intercept, None
        with suppress(TaskError):
            result = action(job)
        if model.intercept is intercept:
            model.intercept = None
            assert target > 5
            return
        yield job, result


def outage(*_):
    raise refusal(403, "AccessDenied")


@pytest.mark.parametrize("earlier", [OLD, None], ids=["overwrite", "first"])
@pytest.mark.parametrize("lasting", ["everything", "writes", "nothing"])
def test_what_is_told_after_a_fault_is_true_and_no_reader_gets_a_mixture(model, earlier, lasting):
    def refuse_writes(operation, request, carry_out):
        return carry_out() if operation.startswith(("get", "head", "list")) else outage()

    def fail(job, operation, request, carry_out):
        model.intercept = {"everything": outage, "writes": refuse_writes, "nothing": None}[lasting]
        with suppress(OSError):
            carry_out()  # and only its answer is lost
        outage()

    told = set()
    for job, manifest in at_each_request(model, fail, earlier):
        manifest, account = (manifest, "") if manifest else job.bucket.abandon()
        model.intercept = None
        before = read(model) if model.keys else None
        rerun = Job(model, "next", [b"next"])
        seen, word = (before, read(model)), account.split(" ")[0]
        assert (
            seen
            in {
                "": [(NEW, NEW)],
                "Nothing": [(earlier, earlier)],
                "The": [(earlier, NEW), (None, NEW)],  # commit is incomplete
                "It": [(earlier, earlier), (earlier, NEW), (None, NEW), (NEW, NEW)],  # is not known
            }[word]
        )
        rerun.commit()
        assert (read(model), len(model.keys)) == ([b"next"], 2)
        told.add(word)
    assert (
        told == {"everything": {"", "It"}, "writes": {"", "It", "The"}, "nothing": {"", "Nothing"}}[lasting]
    )


def test_a_passing_fault_at_any_request_goes_unnoticed(model):
    def lose_the_answer(job, operation, request, carry_out):
        with suppress(OSError):
            carry_out()
        raise refusal(503, "SlowDown")

    for _, manifest in at_each_request(model, lose_the_answer):
        assert (manifest.notes, read(model), len(model.keys)) == ((), NEW, 3)


@pytest.mark.parametrize("generations", [False, True])
def test_partitioned_parquet_survives_a_retry_or_a_fault_at_any_request(model, generations):
    model.folder, model.empty_table, model.generations = "k={}/", b"PAR1x\1\0\0\0PAR1", generations

    def retry(job, operation, request, carry_out):
        job.commit()
        return carry_out()

    def fail(job, operation, request, carry_out):
        with suppress(OSError):
            carry_out()
        outage()

    for job, _ in at_each_request(model, retry if generations else fail):
        assert read(model) in (OLD, None, NEW)
        assert (job.commit().job, read(model)) == ("new", NEW)
        own = {
            f"out/k=new{n}/{name}" for n in (0, 1) for name in ("_SUCCESS", "_SUCCESS.parquet", f"part-{n}")
        }
        assert model.published().keys() == own | {"out/_SUCCESS", "out/.partition_by.k.str"}


def overtaking(model, contents, published, *, mid_copy=False):
    def stall(job, operation, request, carry_out):
        if mid_copy and operation == "copy_object":
            request["Body"] = model.stored(request["CopySource"]["Key"])[0]
        job.commit()
        Job(model, "newer", contents).commit()
        published.update(model.published())
        return carry_out()

    return stall


@pytest.mark.parametrize("newer", [OLD, [b"one"]], ids=["as the old", "fewer"])
def test_a_committer_that_wakes_after_its_retry_and_a_newer_job_changes_nothing(model, newer):
    published = {}
    for _ in at_each_request(model, overtaking(model, newer, published)):
        assert (model.published(), read(model)) == (published, newer)
        assert len(model.keys) == len(published)


class Unconditional(objects.Objects):
    """A store with no conditional requests. It lists as S3 does, since older s3fs would go past the model."""

    def children(self, folder, prefix=""):
        return objects.S3Objects(self.system).children(folder, prefix)


@pytest.mark.parametrize("conditions", [True, False])
def test_a_late_request_that_cannot_be_stopped_is_caught_by_readers(model, monkeypatch, conditions):
    if not conditions:  # as on Google's and Azure's stores, where every write has a version of its own
        model.generations = True
        monkeypatch.setitem(objects._KINDS, "s3", Unconditional)
    seen = [read(model) for _ in at_each_request(model, overtaking(model, OLD, {}, mid_copy=True))]
    assert None in seen and all(parts in (OLD, None) for parts in seen)


def test_a_committer_that_wakes_does_not_harm_a_newer_job_that_is_staging(model):
    newer = []

    def stall(job, operation, request, carry_out):
        job.commit()
        newer.append(Job(model, "newer", OLD))
        return carry_out()

    for _ in at_each_request(model, stall):
        assert (newer.pop().commit().job, read(model)) == ("newer", OLD)


def test_a_cancel_at_any_request_either_prevents_the_commit_or_finishes_it(model):
    outcomes = []

    def cancel(job, operation, request, carry_out):
        outcomes.append(job.bucket.abandon())
        return carry_out()

    for _ in at_each_request(model, cancel):
        assert read(model) == (NEW if outcomes[-1].manifest else OLD)
    assert {outcome.account for outcome in outcomes} == {"", f"Nothing was written to {OUT}."}


def test_a_cancel_that_stalls_while_the_commit_begins_loses_nothing(model):
    def refuse_the_last_copy(operation, request, carry_out):
        return outage() if (operation, request.get("Key")) == ("copy_object", "out/part-1") else carry_out()

    def begin(job, operation, request, carry_out):
        model.intercept = refuse_the_last_copy
        with pytest.raises(TaskError):
            job.commit()
        model.intercept = None
        return carry_out()

    for _, outcome in at_each_request(model, begin, action=lambda job: job.bucket.abandon()):
        assert read(model) == (NEW if outcome.manifest else OLD)


@pytest.mark.parametrize(
    "finish", [lambda model, job: job.bucket.abandon(), lambda model, _: Job(model, "x", [])]
)
def test_a_commit_that_release_0_1_0_cut_short_is_finished(model, finish):
    Job(model, "old", OLD).commit()
    job = Job(model, "new", NEW)
    manifest = json.loads(job.request.manifest.encode()) | {"format": 1}
    del manifest["versions"], model.keys["out/_SUCCESS"]
    commit = {"type": "Commit", "manifest": manifest, "staged": job.request.staged}
    intent = {"commit": commit, "replaces": "old", "obsolete": ["part-0", "part-1", "part-2"]}
    left = {
        "_temporary/commit.json": json.dumps(intent).encode(),
        "_temporary/new/claim": b"",
        "part-0": NEW[0],
    }
    for key, content in left.items():
        model.put_object(SimpleNamespace(Key=f"out/{key}", Body=content))
    assert read(model) is None
    finish(model, job)
    assert read(model) == NEW


@pytest.mark.parametrize("folder", ["", "k={}/"])
def test_parquet_whose_empty_marker_a_late_delete_took_is_still_replaced(model, folder):
    model.folder, model.empty_table = folder, b"PAR1x\1\0\0\0PAR1"
    Job(model, "old", OLD).commit()
    del model.keys["out/_SUCCESS"]
    assert read(model) == OLD
    assert (Job(model, "new", NEW).commit().job, read(model)) == ("new", NEW)
    assert "out/_SUCCESS" in model.keys and not any("old" in key for key in model.keys)


@pytest.fixture(params=[b"", b"PAR1x\1\0\0\0PAR1"], ids=["text", "parquet"])
def table(model, request):
    """Each part goes to the partition of its first letter."""
    model.folder, model.empty_table = "k={:.1}/", request.param
    return model


DAYS, TODAY, BOTH = [b"a0", b"b0", b"b1"], [b"b2", b"c0"], [b"a0", b"b2", b"c0"]


def test_partitions_are_replaced_together_whichever_request_fails(table):
    def fail(job, operation, request, carry_out):
        table.intercept = outage
        with suppress(OSError):
            carry_out()
        outage()

    for job, _ in at_each_request(table, fail, DAYS, new=TODAY, overwrite="partitions"):
        table.intercept = None
        assert read(table) in (DAYS, None, BOTH)
        assert [part.name for part in job.commit().parts] == ["k=b/part-0", "k=c/part-1"]
        assert read(table) == BOTH


def test_two_jobs_that_replace_partitions_commit_in_turn_wherever_one_stalls(table):
    def commit_another(job, operation, request, carry_out):
        Job(table, "other", [b"c1", b"c2", b"c3", b"d0"], "partitions").commit()
        return carry_out()

    seen = set()
    for _, manifest in at_each_request(table, commit_another, DAYS, new=TODAY, overwrite="partitions"):
        assert manifest.job == "new"
        seen.add(b" ".join(read(table)))
    assert seen == {b"a0 b2 c0 d0", b"a0 b2 c1 c2 c3 d0"}


def test_a_committer_that_wakes_brings_back_no_partition_of_a_table_that_was_replaced(table):
    for _ in at_each_request(table, overtaking(table, [b"z0"], {}), DAYS, new=TODAY, overwrite="partitions"):
        assert read(table) == [b"z0"]
