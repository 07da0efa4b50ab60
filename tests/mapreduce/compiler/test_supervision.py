"""Compiled code can be stopped, keeps to its memory, is checked, and is reported."""

import signal
import tracemalloc
from itertools import chain, repeat

import pytest

from mapreduce import Items, MapReduce, explain, mapreduce
from mapreduce.formats import Csv
from tests.support.evaluator import Runner, force_a_difference, module_of, records_by_way
from tests.support.jobs import add, words
from tests.support.operations import mapper_of
from tests.support.programs import status_after_ctrl_c, write

pytestmark = pytest.mark.compiled


def spins(key, rounds):
    while rounds:
        rounds -= 1
    yield key, rounds


@pytest.mark.parametrize("engine", ["inline", "local"])
def test_ctrl_c_stops_an_endless_compiled_loop(work, engine):
    program = """
        import signal, sys
        from mapreduce import Items, MapReduce, explain, mapreduce

        def endless(key, is_endless):
            if not is_endless:
                print("started", flush=True)
            while is_endless:
                pass

        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
        step = MapReduce(Items([False, True]), endless)
        assert "  compiled" in explain(step)
        try:
            mapreduce(step, cluster=sys.argv[1], slots=1)
        except KeyboardInterrupt:
            sys.exit(130)
    """
    assert status_after_ctrl_c(write("job.py", program), engine) == 130


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_what_a_signal_handler_raises_comes_out_of_a_compiled_loop(error):
    def handler(*_):
        raise error

    runner, before = Runner(spins, is_compiled=True), signal.signal(signal.SIGVTALRM, handler)
    assert runner.run([(0, 5)]).pairs and runner.share.compiled == 1
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.005)
    try:
        raised = [kind for _, _, kind, _ in runner.run([(0, 10_000_000)]).errors]
    except KeyboardInterrupt:
        raised = [KeyboardInterrupt]
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert raised == [error]


BUDGET_BYTES = 4 << 20  # A record may take a quarter.


@pytest.mark.parametrize(
    "operation",
    [
        "len([x for x in range(a)])",
        "len({x: x for x in range(a)})",
        "x = 'ab' * 600; len(x.replace('a', x + x))",
        "x = 'a ' * 600; len(re.sub(r'\\s+', x + x, x))",
        "sum(len(b + b) for _ in range(a // 50))",
        "yield from ((x, 0) for x in range(a)); 0",
    ],
)
def test_a_record_that_outgrows_its_memory_is_left_to_python(operation):
    with module_of(mapper_of(operation)) as fresh:
        python, compiled = (
            Runner(fresh()["code"], is_compiled=way, budget_bytes=BUDGET_BYTES) for way in (False, True)
        )
        records = [(0, (60_000, "x" * 1000, None))]
        assert compiled.run(records, collector="writer") == python.run(records, collector="writer")
    assert compiled.share.compiled == 0
    assert len(compiled.share.reasons) == 1 and compiled.share.reasons[0].split(":")[-1].isdigit()


@pytest.mark.parametrize(
    "made",
    ["bytes(100_000)", "(1 << 800_000) + x", "frozenset(b)", "'x' * 100_000"],
    ids=["bytes", "int", "set", "str"],
)
def test_what_cpython_makes_for_a_loop_counts_against_its_memory(made):
    """Python would free each as it makes the next."""
    with module_of(mapper_of(f"sum(1 for x in range(a) if {made})")) as fresh:
        runner = Runner(fresh()["code"], is_compiled=True, budget_bytes=BUDGET_BYTES)
        tracemalloc.start()
        try:
            runner.run([(0, (300, tuple(range(2500)), None))])
            _, peak_bytes = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak_bytes < BUDGET_BYTES


def other_words(_, line):
    return [(word, 1.0) for word in line.split()]


def test_a_difference_turns_compilation_off_and_is_reported(monkeypatch):
    force_a_difference(monkeypatch, other_words)
    result = mapreduce(MapReduce(Items(["a b", "c"] * 20), words), cluster="inline")
    assert repr(list(result)) == repr([("a", 1), ("b", 1), ("c", 1)] * 20)
    (note,) = result.notes
    assert "The compiled form of words (jobs.py:" in note and "compile=False" in note
    assert not records_by_way(result).get("compiled")


def mostly_compiled(_, row):
    if row["a"] == "rare":
        print(row["b"])
    yield row["a"], int(row["b"])


def never_compiled(key, values):
    print(key)
    return values[0]


def line_of(function, offset):
    return f"test_supervision.py:{function.__code__.co_firstlineno + offset}"


def step_with(reducer):
    write("in.csv", "a,b,c\n" + "x,1,0\n" * 30 + "rare,2,0\n")
    return MapReduce("in.csv", mostly_compiled, reducer, reader=Csv())


def test_explain_says_what_is_compiled_and_pruned_and_which_line_prevents_it(work):
    lines = [line.strip() for line in explain(step_with(never_compiled)).splitlines()]
    assert "compiled" in lines
    assert f"left to Python: a record for which {line_of(mostly_compiled, 2)} calls `print`" in lines
    assert "only these fields are made: a, b" in lines
    assert f"interpreted, since {line_of(never_compiled, 1)} calls `print`" in lines
    assert "  compiled" not in explain(step_with(never_compiled), compile=False)


def test_the_summary_says_how_many_records_fell_back_and_where(work, capsys):
    mapreduce(step_with(never_compiled), cluster="inline", quiet=False)
    summary = " ".join(capsys.readouterr().err.split())
    assert f"for 30 records; 1 fell back, at {line_of(mostly_compiled, 2)} calls `print`" in summary
    assert f"since {line_of(never_compiled, 1)} calls `print`" in summary


def test_explain_and_the_summary_say_what_is_folded(work, capsys, monkeypatch):
    monkeypatch.setattr("mapreduce.planning.rules.folding.LEAST_INPUT_BYTES", 0)
    assert "folded on the map side" in explain(step_with(add))
    mapreduce(step_with(add), cluster="inline", quiet=False)
    assert "folded add (jobs.py:" in " ".join(capsys.readouterr().err.split())


def test_a_function_whose_records_mostly_fall_back_is_left_to_python(work):
    result = mapreduce(
        MapReduce(Items([{"a": "rare", "b": 1}] * 5000), mostly_compiled), cluster="inline", slots=1
    )
    assert records_by_way(result)["fell back"] < 2500
    assert len(list(result)) == 5000


def test_a_profile_sees_the_function_run(work):
    result = mapreduce(step_with(add), cluster="inline", profile=True)
    assert not records_by_way(result)


@pytest.mark.parametrize(("slow_records", "is_left"), [(1, False), (2, True)])
def test_a_program_is_left_to_python_if_it_is_slower_twice(work, monkeypatch, slow_records, is_left):
    readings = chain([0, 60] * slow_records, repeat(0))
    monkeypatch.setattr("mapreduce.tasks.calling.races._evaluator_time_s", lambda: next(readings))
    result = mapreduce(
        MapReduce(Items([{"a": "x", "b": 1}] * 50), mostly_compiled), cluster="inline", slots=1
    )
    assert (records_by_way(result)["compiled"] < 50) == is_left
    assert len(list(result)) == 50
