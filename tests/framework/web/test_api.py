import json
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from mapreduce import JobFailed, mapreduce, submit
from mapreduce.config import Items, MapReduce
from tests.support.dashboard import Api, gated_job
from tests.support.programs import command, until


@pytest.fixture(scope="module")
def api(shared_cluster):
    return Api(shared_cluster)


@pytest.fixture
def running(shared_cluster, tmp_path):
    job = gated_job(tmp_path / "gate", shared_cluster.token)
    yield job
    job.cancel()


@pytest.mark.parametrize("path", ["/", "/jobs", "/jobs/x", "/api/nodes", "/api/jobs", "/metrics", "/other"])
def test_nothing_is_told_without_the_token(api, shared_cluster, path):
    secret = (shared_cluster.home / "secret").read_text()
    for query, headers in [
        ("", {}),
        ("?token=", {}),
        ("?token=%C3%A9%FF", {}),
        (f"?token={api.token[:-1]}", {}),
        (f"?token={secret}", {}),
        ("", {"Authorization": "Bearer"}),
        ("", {"Authorization": "Bearer a=b"}),
        ("", {"Host": "rebound.example"}),
    ]:
        assert api.request(path + query, headers=headers).status == 401


def test_the_address_in_status_opens_the_page(api, shared_cluster):
    status = json.loads(command("status", "--json", env=shared_cluster.env).stdout)
    response = api.request(status["master"]["dashboard"].removeprefix(api.origin), headers={})
    assert response.status == 200
    assert all(worker["id"] in response.text for worker in status["workers"])
    assert response.headers["Referrer-Policy"] == "no-referrer"
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_the_token_is_not_the_secret_and_no_answer_holds_the_secret(api, shared_cluster):
    secrets = (shared_cluster.home / "secret").read_text(), shared_cluster.token[4:].partition("@")[0]
    told = "".join(api.request(path).text for path in ("/", "/api/nodes", "/metrics"))
    assert not any(api.token in secret or secret in told for secret in secrets)


def test_the_masters_log_has_the_address_but_not_the_token(api, shared_cluster):
    api.request(f"/missing?token={api.token}")
    assert f"dashboard at {api.origin}/" in shared_cluster.master.log()
    assert api.token not in shared_cluster.master.log()


def test_nodes_are_listed_with_slots_memory_and_disk(api, shared_cluster):
    until(lambda: all(worker["gauges"] for worker in api.json("/api/nodes")["workers"]))
    nodes = api.json("/api/nodes")
    assert nodes["master"]["pid"] == shared_cluster.master.pid
    assert {(w["pid"], w["slots"]) for w in nodes["workers"]} == {(w.pid, 1) for w in shared_cluster.workers}
    assert all(w["gauges"]["memory_bytes"] and w["gauges"]["disk_bytes"] for w in nodes["workers"])


def test_a_job_is_told_with_stats_output_and_each_partitions_size(api, shared_cluster):
    def mostly_one_key(key, number):
        if number == 0:
            print("hello from a task")
        return [("hot" if number % 10 else number, f"{number:100}")]

    config = MapReduce(
        Items(range(5000)), mostly_one_key, lambda key, values: len(values), partitions=4, speculate=False
    )
    result = mapreduce(config, shared_cluster.token)
    job = api.json(f"/api/jobs/{result.id}")
    assert (job["state"], job["stats"]["keys"], job["output"]) == ("succeeded", 501, "hello from a task\n")
    sizes = {
        a["task"]: a["input_bytes"]
        for a in job["attempts"]
        if (a["stage"], a["state"]) == ("reduce", "finished")
    }
    *cold, hot = sorted(sizes.values())
    assert len(cold) == 3 and 0 < 10 * max(cold) < hot
    assert [(hot["key"], hot["pairs"], hot["share"]) for hot in job["hot_keys"]] == [("'hot'", 4500, 0.9)]
    assert ">skewed<" in api.request(f"/jobs/{result.id}").text
    assert result.id in [listed["id"] for listed in api.json("/api/jobs")]
    assert api.request(f"/api/jobs/{result.id}", "DELETE").status == 409


def test_a_hot_key_is_named_while_its_reducer_runs_and_after_a_cancel(api, shared_cluster):
    def words(key, number):
        return [("the", 1)] * 9 + [(number, 1)]

    def stall(word, counts):
        time.sleep(600 if word == "the" else 0)

    job = submit(
        MapReduce(Items(range(1000)), words, stall, partitions=4, speculate=False), shared_cluster.token
    )
    try:
        until(lambda: ">skewed<" in api.request(f"/jobs/{job.id}").text)
    finally:
        job.cancel()
    assert ">skewed<" in api.request(f"/jobs/{job.id}").text
    (hot,) = api.json(f"/api/jobs/{job.id}")["hot_keys"]
    assert (hot["key"], hot["share"]) == ("'the'", 0.9)


def test_only_the_end_of_long_output_is_sent(api, shared_cluster):
    result = mapreduce(MapReduce(Items([1]), lambda k, v: print("x" * 200_000, "end")), shared_cluster.token)
    output = api.json(f"/api/jobs/{result.id}")["output"]
    assert len(output) == 64 << 10 and output.endswith("x end\n")


def test_delete_cancels_a_job_and_may_be_repeated(api, running):
    for _ in range(2):
        response = api.request(f"/api/jobs/{running.id}", "DELETE")
        assert (response.status, json.loads(response.text)["state"]) == (200, "cancelled")
    with pytest.raises(JobFailed, match="cancelled"):
        running.wait(60)


def test_another_site_cannot_cancel_a_job(api, running):
    path, foreign = f"/api/jobs/{running.id}", {"Origin": "http://other.example"}
    assert "Set-Cookie" not in api.request(f"/?token={api.token}", headers={}).headers
    assert api.request(path, "DELETE", foreign).status == 401
    assert "Access-Control-Allow-Origin" not in api.request(path, "OPTIONS", foreign).headers
    assert api.request(path, "POST").status == 405
    assert api.json(path)["state"] == "running"


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_an_unknown_job_is_a_404_that_names_it(api, method):
    response = api.request("/api/jobs/nope", method)
    assert (response.status, json.loads(response.text)) == (404, {"error": "The master knows no job nope."})


def test_prometheus_can_read_the_metrics(api, running):
    until(lambda: "at the gate" in api.json(f"/api/jobs/{running.id}")["output"])
    families = text_string_to_metric_families(api.request("/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert values["mapreduce_workers",] == values["mapreduce_slots",] == 2
    assert values["mapreduce_jobs", "running"] >= 1
    assert values["mapreduce_stage_tasks_running", running.id, "map"] == 1
