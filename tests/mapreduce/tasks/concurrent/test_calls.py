"""`async def`, `in_flight`, `rate` and `retries`, against a service on loopback."""

import asyncio
import threading
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

import mapreduce as mr
from mapreduce import BatchMapper, Items, JobFailed, Mapper, MapReduce
from mapreduce.reducers import Sum
from mapreduce.tasks.concurrent import backoff
from tests.support.programs import until, write
from tests.support.service import Ask, AskAndWait

NAMES = [f"n{number}" for number in range(60)]
ANSWERS = [name.upper() for name in NAMES]
names = mr.from_items(NAMES)


def values(job):
    return [value for _, value in job.wait()]


def submitted(ds, **options):
    return mr.submit(MapReduce(ds), quiet=True, **options)


@pytest.mark.parametrize("ask", [Ask, AskAndWait])
def test_so_many_calls_are_in_flight_in_the_whole_job_and_no_more(service, engine, ask):
    service.is_open.clear()
    job = submitted(names.map(ask(service.port), in_flight=7, split_size=300), cluster=engine)
    until(lambda: service.in_flight == 7)
    service.is_open.set()
    assert values(job) == ANSWERS
    assert service.most_in_flight == 7


def test_results_keep_their_order_while_later_calls_go_on_past_a_slow_one():
    seen = []

    async def ask(number):
        while number == 0 and len(seen) < 49:
            await asyncio.sleep(0.001)
        seen.append(number)
        return number

    assert list(mr.from_items(range(50)).map(ask, in_flight=2, split_size="1MB")) == list(range(50))
    assert seen[-1] == 0


def test_the_limits_hold_through_a_takeover_and_nothing_is_paid_twice(service, cluster):
    cluster.up(workers=2, backups=1)
    service.is_open.clear()
    job = submitted(names.map(Ask(service.port), in_flight=5), cluster=cluster.token)
    until(lambda: service.in_flight == 5)
    cluster.master.kill()
    cluster.until_status(lambda status: status.master.pid != cluster.master.pid and len(status.workers) == 2)
    service.latency_s = 0.01
    service.is_open.set()
    assert values(job) == ANSWERS
    assert (service.most_in_flight, len(service.requests)) == (5, len(NAMES))


def test_the_rate_counts_all_tasks_and_all_tries(service):
    service.faults = {name: [503] for name in NAMES[::2]}
    began = time.monotonic()
    ds = names.map(Ask(service.port), rate="6000/min", retries=1)
    result = mr.mapreduce(MapReduce(ds), "local", quiet=True)
    assert (result.stats["calls"], result.stats["retries"]) == (90, 30)
    for number, (asked_at, _) in enumerate(service.requests):
        assert asked_at - began >= number / 100


def test_a_pause_that_the_service_asks_for_holds_back_all_calls(service):
    service.faults = {"n3": [429]}
    assert list(names.map(Ask(service.port), in_flight=1, retries=1)) == ANSWERS
    (refused_at, _), (next_at, _) = service.requests[3:5]
    assert next_at - refused_at >= 0.5


@pytest.mark.parametrize(
    ("facts", "seconds"),
    [
        ({"retry_after": 3}, 3),
        ({"response": SimpleNamespace(headers={"Retry-After": "7"})}, 7),
        ({"headers": {"retry-after": formatdate(time.time() + 50_000, usegmt=True)}}, 50_000),
        ({"retry_after": "soon", "response": None, "headers": 5}, 0),
        ({"retry_after": float("nan")}, 0),
    ],
)
def test_the_pause_is_found_in_an_error_or_its_response(facts, seconds):
    error = OSError()
    vars(error).update(facts)
    assert backoff.retry_after_s(error) == pytest.approx(seconds, rel=0.05)


def test_a_call_that_hangs_is_given_up_and_made_again(service, monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_DELAY_S", 0.001)
    for ask, options in [(Ask, {}), (AskAndWait, {"in_flight": 4}), (AskAndWait, {})]:
        service.faults = {"n1": [0]}
        ds = mr.from_items(NAMES[:3]).map(ask(service.port), record_timeout=0.2, retries=9, **options)
        assert list(ds) == ANSWERS[:3]


def test_the_first_record_that_fails_is_named_and_later_ones_are_not_paid_for(service):
    write("in.txt", "\n".join(NAMES))
    service.faults = {"n2": [503] * 3}
    with pytest.raises(JobFailed, match=r'at in.txt line 3: "n2"(.|\n)*Refused: 503') as caught:
        list(mr.read_text("in.txt").map(Ask(service.port), in_flight=1, retries=2, split_size="1MB"))
    assert "asyncio" not in str(caught.value)
    assert service.asked["n2"] == 3
    assert len(service.asked) < 20


def test_each_try_gets_the_record_as_it_was_and_only_the_last_counts(monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_DELAY_S", 0.001)
    tried = set()

    async def price(row):
        row["cents"] *= 100
        mr.context().count("cents", row["cents"])
        await asyncio.sleep(0)
        if row["id"] not in tried:
            tried.add(row["id"])
            raise ConnectionError
        return row

    ds = mr.from_items({"id": number, "cents": 1} for number in range(9)).map(price, retries=1)
    result = mr.mapreduce(MapReduce(ds))
    assert ([row["cents"] for _, row in result], result.counters) == ([100] * 9, {"cents": 900})


def test_an_async_mapper_has_its_setup_on_the_event_loop_and_each_call_its_file():
    class Words(Mapper):
        async def setup_process(self):
            self.loop = asyncio.get_running_loop()

        def setup(self):
            assert asyncio.get_running_loop() is self.loop

        async def map(self, number, line):
            await asyncio.sleep(0.01 / number)
            for word in line.split():
                yield (self.context.path, word), 1

        async def teardown(self):
            yield ("", "tasks"), 1

    write("in/a", "x y\nx\n")
    write("in/b", "x\n")
    found = dict(mr.mapreduce(MapReduce("in", Words(), Sum(), split_size="1MB")))
    assert found == {("in/a", "x"): 2, ("in/a", "y"): 1, ("in/b", "x"): 1, ("", "tasks"): 1}


def test_every_operation_may_be_async_even_behind_a_lambda():
    async def half(number):
        return number // 2

    async def twice(number):
        yield number
        yield number

    async def doubled(numbers):
        return [2 * number for number in numbers]

    ds = mr.from_items(range(5)).filter(half).flat_map(twice).map_batches(doubled, 2)
    assert list(ds.map(lambda number: half(number + 2), in_flight=3)) == [3, 3, 4, 4, 5, 5]
    with pytest.raises(JobFailed, match="needs flat_map"):
        list(ds.map(twice))


def test_a_batch_that_fails_loses_only_its_bad_record():
    class Inverse(BatchMapper):
        batch_size = 4

        async def map_batch(self, keys, numbers):
            return [(number, 12 // number) for number in numbers]

    step = MapReduce(Items([1, 2, 0, 3, 4]), Inverse(), split_size="1MB", skip_bad_records=1)
    assert list(mr.mapreduce(step)) == [(1, 12), (2, 6), (3, 4), (4, 3)]
    step.skip_bad_records = 0
    with pytest.raises(JobFailed, match="at item 3: 0"):
        mr.mapreduce(step)


def test_a_plain_function_with_no_in_flight_stays_in_the_tasks_thread():
    assert set(names.map(lambda _: threading.get_ident(), retries=1)) == {threading.get_ident()}


def test_take_pays_only_for_what_it_needs(service):
    assert names.map(Ask(service.port)).take(3) == ANSWERS[:3]
    assert list(names.map(Ask(service.port)).limit(2)) == ANSWERS[:2]
    assert len(service.requests) == 5


@pytest.mark.parametrize(
    "options",
    [{"rate": 100}, {"rate": "0/s"}, {"rate": "5/day"}, {"in_flight": 0}, {"retries": -1}, {"memo": ""}],
)
def test_a_limit_that_makes_no_sense_is_refused(options):
    with pytest.raises(ValueError, match=f"{min(options)} must be"):
        names.map(str, **options)


def test_progress_and_the_summary_count_calls_and_retries(service, capsys, monkeypatch):
    monkeypatch.setattr("mapreduce.client.progress.LINE_EVERY_S", 0)
    service.faults = {"n0": [503]}
    names.map(Ask(service.port), retries=1, rate="100/s").write_text("out", cluster="local")
    printed = capsys.readouterr().err
    assert " calls/s, " in printed
    assert "made 61 calls (1 retry)" in " ".join(printed.split())


def test_a_pause_outlasts_the_task_that_was_asked_for_it(service):
    service.faults = {"n1": [429]}
    ds = mr.from_items(NAMES[:4]).map(Ask(service.port), in_flight=1, skip_bad_records=1, split_size=1)
    assert ds.count(cluster="local") == 3
    (refused_at, _), (next_at, _) = service.requests[1:3]
    assert next_at - refused_at >= 0.45


def test_an_error_that_counts_as_false_is_an_error():
    class Problems(Exception):
        def __len__(self):
            return 0

    def ask(number):
        raise Problems

    with pytest.raises(JobFailed, match="Problems"):
        list(mr.from_items([1]).map(ask, in_flight=2))


@pytest.mark.filterwarnings("ignore:coroutine")
@pytest.mark.parametrize("operation", ["filter", "map"])
def test_a_coroutine_that_nothing_would_await_is_refused(operation):
    async def is_odd(number):
        return number % 2

    with pytest.raises(JobFailed, match="must itself be `async def`, or be given in_flight="):
        list(getattr(mr.from_items(range(4)), operation)(lambda number: is_odd(number)))
