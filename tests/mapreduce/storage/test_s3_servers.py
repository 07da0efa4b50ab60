"""S3 servers and policies as they really are. What a commit needs is found out before any work."""

import pytest

from mapreduce import Items, JobFailed
from mapreduce.formats import JsonLines
from tests.support.jobs import run

DENIED, NOT_IMPLEMENTED = (403, "AccessDenied"), (501, "NotImplemented")


def lines(source):
    return [line for _, line in run(f"s3://bucket/{source}")]


def load(day, out, overwrite="partitions", by="day", mapper=None):
    writer = JsonLines(key=None, partition_by=by)
    return run(
        Items([{"day": day, "n": 1}]), mapper, None, f"s3://bucket/{out}", writer=writer, overwrite=overwrite
    )


def is_conditional_copy(s3, method):
    return s3.header("x-amz-copy-source") and s3.header("If-None-Match")


def is_conditional_replacement(s3, method):
    return s3.header("x-amz-copy-source") and s3.header("If-Match")


def is_conditional_completion(s3, method):
    return method == "POST" and s3.header("If-Match")


def is_conditional_delete(s3, method):
    return method == "DELETE" and s3.header("If-Match")


@pytest.mark.parametrize(
    ("is_refused", "answer", "need"),
    [
        (is_conditional_copy, NOT_IMPLEMENTED, "a copy with If-None-Match"),
        (is_conditional_replacement, NOT_IMPLEMENTED, "a copy with If-Match"),
        (is_conditional_completion, NOT_IMPLEMENTED, "a copy in pieces"),
        (is_conditional_delete, NOT_IMPLEMENTED, "a delete"),
        (is_conditional_delete, DENIED, "a delete"),
    ],
)
def test_a_server_that_cannot_do_the_commit_is_refused_before_any_work(s3, is_refused, answer, need):
    load(1, "out")
    before, calls = s3.objects(""), []
    s3.fault = lambda method, _: answer if is_refused(s3, method) else None
    with pytest.raises(JobFailed, match=f"Cannot write to s3://bucket/out: the commit would need {need}"):
        load(1, "out", mapper=lambda *record: calls.append(record))
    assert (s3.objects(""), s3.uploads(), calls) == (before, {}, [])


def test_a_server_on_which_two_jobs_could_both_commit_is_refused(s3):
    s3.fault = lambda *_: s3.drop_header("If-None-Match")
    with pytest.raises(JobFailed, match="the server ignores If-None-Match on a put"):
        load(1, "out")
    assert not s3.objects("")


def test_a_botocore_that_would_drop_the_conditions_is_refused_and_can_still_read(s3, monkeypatch):
    s3.put("in", "a")
    monkeypatch.setattr("botocore.__version__", "1.40.49")
    with pytest.raises(JobFailed, match=r"botocore 1\.40\.49 cannot make a conditional copy"):
        load(1, "out")
    assert (lines("in"), list(s3.objects(""))) == (["a"], ["in"])


@pytest.mark.parametrize("out", ["team", "team/out", "team/run=1"])
def test_a_policy_for_one_prefix_is_enough(s3, out):
    def policy(method, path):
        key = path.removeprefix("/bucket").lstrip("/")
        if not key:  # Only a listing of objects can be limited to a prefix.
            is_allowed = "list-type" in s3.query() and s3.query()["prefix"][0].startswith("team/")
        else:  # One who may not list the whole bucket is not told that an object is missing.
            is_allowed = key.startswith("team/") and (method not in ("GET", "HEAD") or key in s3.objects(""))
        return None if is_allowed else DENIED

    s3.put("other/secret", "x")
    s3.fault = policy
    results = [
        load(1, out),
        load(2, out, overwrite=True),
        load(3, out),
        load(4, f"{out}/day=4", True, by=None),
    ]
    assert [result.notes for result in results] == [()] * 4
    assert not any("_temporary" in key for key in s3.objects(""))
    assert [len(lines(source)) for source in ("team", f"{out}/", f"{out}/day=*", f"{out}/day=3")] == [
        3,
        3,
        3,
        1,
    ]
    for source, cause in (("team/missing", "no such file"), ("other/secret", "AccessDenied")):
        with pytest.raises(JobFailed, match=cause):
            lines(source)


def test_an_object_that_is_listed_and_may_not_be_read_is_not_taken_for_missing(s3):
    load(1, "out")
    s3.fault = lambda method, path: DENIED if path == "/bucket/out/day=1/_SUCCESS" else None
    with pytest.raises(JobFailed, match="AccessDenied"):
        lines("out")


def test_s3_express_takes_only_prefixes_that_end_in_a_slash(s3):
    def express(method, path):
        (prefix,) = s3.query().get("prefix", [""])
        return (400, "InvalidRequest") if prefix and not prefix.endswith("/") else None

    s3.put("logs/2024-01", "a"), s3.put("logs/2025-01", "b")
    s3.fault = express
    assert lines("logs/2024-*") == ["a"]
    assert load(1, "out").notes == load(1, "out", overwrite=True).notes == ()
