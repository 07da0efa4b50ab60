"""A resumed job takes a slow task up where it had got to."""

import io
import random
import uuid
from pathlib import Path

import pytest

import mapreduce as mr
from mapreduce import BatchMapper, JobFailed, Mapper, MapReduce
from mapreduce.reducers import Sum
from mapreduce.tasks.reuse import replaying, savepoints
from tests.support.programs import write
from tests.support.service import AskAndWait, running_service


@pytest.fixture
def service(work, monkeypatch):
    monkeypatch.setattr(savepoints, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(replaying, "TRIAL_S", 60)
    monkeypatch.setattr("mapreduce.planning.splits.TASKS_PER_SLOT", 1)
    write("in", "\n".join("abcdefgh"))
    with running_service() as running:
        yield running


def run(step, service):
    """Gives the result, and what the service was asked in this run."""
    service.requests.clear()
    result = mr.mapreduce(step, "inline", slots=1, resume=True, quiet=True)
    return result, "".join(name for _, name in service.requests)


def fail_at(line, step, service):
    service.faults = {line: [500] * 9}
    with pytest.raises(JobFailed, match="Refused"):
        run(step, service)
    service.faults = {}


class Rows(Mapper):
    def __init__(self, service):
        self.ask = AskAndWait(service.port)

    def map(self, _, line):
        self.context.count("lines")
        yield self.ask(line), 1
        yield "all", 1


class Batches(Rows, BatchMapper):
    batch_size = 2

    def map_batch(self, keys, lines):
        return [pair for line in lines for pair in Rows.map(self, None, line)]


@pytest.mark.parametrize(
    ("mapper", "options"),
    [(Rows, {}), (Rows, {"record_timeout": 60}), (Rows, {"in_flight": 1}), (Batches, {})],
)
def test_only_the_calls_that_were_not_finished_are_made(service, mapper, options):
    step = MapReduce("in", mapper(service), Sum(), **options)
    fail_at("c", step, service)
    fail_at("e", step, service)
    result, asked = run(step, service)
    assert asked == "efgh"
    assert dict(result) == dict.fromkeys("ABCDEFGH", 1) | {"all": 8}
    assert (result.counters, result.stats["records_replayed"]) == ({"lines": 8}, 4)
    assert run(step, service)[1] == "abcdefgh"


def test_a_result_is_not_replayed_for_another_record(service, monkeypatch):
    monkeypatch.setattr("mapreduce.planning.rules.fusing.why_they_may_interfere", lambda *_, **__: None)
    ask = AskAndWait(service.port)
    stamped = mr.read_text("in").map(lambda line: (line, uuid.uuid4() if line == "b" else None))
    step = MapReduce(stamped, lambda _, pair: [(ask(pair[0]), pair[1])])
    step.input.split_size = "1MB"
    fail_at("e", step, service)
    assert run(step, service)[1] == "befgh"


def test_nothing_is_replayed_once_the_code_or_a_file_that_it_read_has_changed(service):
    def step(suffix):
        ask = AskAndWait(service.port)
        return MapReduce("in", lambda _, line: [(ask(line) + suffix + Path("prompt").read_text(), 1)])

    write("prompt", "one")
    fail_at("e", step("!"), service)
    assert run(step("?"), service)[1] == "abcdefgh"
    fail_at("e", step("!"), service)
    write("prompt", "other")
    assert run(step("!"), service)[1] == "abcdefgh"


class Collecting(Rows):
    def teardown(self):
        yield "end", 1


class Numbering(Rows):
    number = 0

    def map(self, _, line):
        self.number += 1
        yield self.ask(line), self.number


class Drawing(Rows):
    def map(self, _, line):
        yield self.ask(line), random.random()


@pytest.mark.parametrize(
    ("mapper", "options"), [(Collecting, {}), (Drawing, {}), (Numbering, {}), (Rows, {"split_size": "1MB"})]
)
def test_a_mapper_that_could_tell_starts_its_task_again(service, mapper, options):
    step = MapReduce("in", mapper(service), **options)
    random.seed(1)
    fail_at("e", step, service)
    random.seed(1)
    assert run(step, service)[1] == "abcdefgh"


def test_a_call_that_gives_too_much_is_streamed_and_made_again(service, monkeypatch):
    monkeypatch.setattr(replaying, "MOST_PAIRS", 5)
    ask = AskAndWait(service.port)

    def repeated(_, line):
        yield from [(ask(line), 1)] * (20 if line == "b" else 1)

    step = MapReduce("in", repeated, Sum())
    fail_at("e", step, service)
    result, asked = run(step, service)
    assert (asked, dict(result)) == ("befgh", dict.fromkeys("ABCDEFGH", 1) | {"B": 20})


def test_damaged_results_cost_only_those_after_the_damage(service, home):
    step = MapReduce("in", Rows(service))
    fail_at("e", step, service)
    (path,) = home.rglob("*.results")
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert run(step, service)[1] == "defgh"


def test_a_quick_mapper_soon_stops_saving(service, monkeypatch):
    monkeypatch.setattr(replaying, "TRIAL_S", 0)
    monkeypatch.setattr(replaying, "SAVING_SHARE", 0)
    step = MapReduce("in", Rows(service))
    fail_at("e", step, service)
    assert run(step, service)[1] == "bcdefgh"


def test_state_that_a_library_holds_is_set_up_again_as_if_the_input_had_been_cut(service):
    class Tracking(Rows):
        def setup(self):
            self.context.count("setups")
            self.text = io.StringIO()

        def map(self, _, line):
            self.text.write(self.ask(line))
            yield self.text.getvalue(), None

    step = MapReduce("in", Tracking(service))
    fail_at("f", step, service)
    result, _ = run(step, service)
    assert [text for text, _ in result] == ["A", "AB", "ABC", "ABCD", "ABCDE", "F", "FG", "FGH"]
    assert result.counters == {"setups": 1}


def test_a_task_that_was_replayed_still_depends_on_the_files_that_its_calls_had_read(service):
    ask = AskAndWait(service.port)
    mapped = MapReduce(
        "in", lambda _, line: [(ask(line) * 0 + Path("d", line).read_text(), 1)], lambda key, _: 1 / 0
    )
    for line in "abcdefgh":
        write(f"d/{line}", "old")
    fail_at("e", mapped, service)
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        run(mapped, service)
    write("d/b", "newer")
    mapped.reducer = lambda key, ones: len(ones)
    assert dict(run(mapped, service)[0]) == {"old": 7, "newer": 1}
