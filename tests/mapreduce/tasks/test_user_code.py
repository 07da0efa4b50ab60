import asyncio
import os
import sys
import time
from collections import defaultdict

import pytest

from mapreduce import Items, Mapper, MapReduce, Reducer
from tests.support.jobs import add, as_pair, collect, every_layout, failure, group, run, words
from tests.support.programs import parts, rows, until, write


def test_a_reducer_returns_one_value_drops_the_key_or_yields_pairs(work):
    def reduce(key, values):
        if key == "yields":
            return ((f"{key} {value}", None) for value in values)
        return {"list": values, "dropped": None, "zero": 0}[key]

    pairs = [(key, n) for key in ("list", "dropped", "zero", "yields") for n in (1, 2)]
    run(Items(pairs), as_pair, reduce, "out")
    assert rows("out") == [("list", "[1,2]"), ("yields 1",), ("yields 2",), ("zero", "0")]


@every_layout
def test_a_bare_reducer_passes_every_pair_on(layout):
    assert sorted(group([("b", 1), ("a", None), ("b", 2)], Reducer(), **layout)) == [
        ("a", None),
        ("b", 1),
        ("b", 2),
    ]


@pytest.mark.parametrize("partitions", [None, 3])
def test_a_map_only_job_keeps_input_order(work, engine, partitions):
    write("in/b", "".join(f"{n}\n" for n in range(99, 0, -1))), write("in/a", "first\n")
    run("in", lambda _, line: [(line, None)], output_folder="out", partitions=partitions, cluster=engine)
    assert b"".join(parts("out").values()) == b"first\n" + (work / "in/b").read_bytes()
    assert len(parts("out")) == (partitions or 1)


def test_values_come_in_input_order_when_the_first_split_is_the_slowest(work):
    def last_first(number, _):
        if number == 1:
            until((work / "last").exists)
        if number == 4:
            (work / "last").touch()
        return [("k", number)]

    if len(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else "ab") < 2:
        pytest.skip("needs two cores")
    assert dict(run(Items("abcd"), last_first, collect, cluster="local")) == {"k": [1, 2, 3, 4]}


@every_layout
@pytest.mark.parametrize("as_mapping", [False, True])
def test_groupby_may_change_keys(work, layout, as_mapping):
    class Folding(Mapper):
        map = staticmethod(words)

        def groupby(self, pairs):
            groups = defaultdict(list)
            for key, value in pairs:
                groups[key.lower()].append(value)
            return groups if as_mapping else [(key, sum(values)) for key, values in groups.items()]

    assert dict(run(write("in", "The the THE b\n" * 20), Folding(), add, **layout)) == {"the": 60, "b": 20}


def test_setup_and_teardown_go_around_each_file_and_partition(work, engine):
    class PerFile(Mapper):
        def setup(self):
            self.name, self.lines = self.context.path, 0

        def map(self, key, value):
            self.lines += 1

        def teardown(self):
            yield self.name, self.lines

    class PerPartition(Reducer):
        def setup(self):
            self.context.count("partitions")

    for n in range(40):
        write(f"in/{n:02}", "x\n" * (n % 3))
    result = run("in", PerFile(), PerPartition(), partitions=2, split_size=30, cluster=engine)
    assert dict(result) == {f"in/{n:02}": n % 3 for n in range(40)}
    assert result.counters == {"partitions": 2}
    assert result.stats["map_tasks"] < 5


def test_each_task_starts_from_the_submitted_object(engine):
    class Remembering(Mapper):
        def __init__(self):
            self.seen = []

        def map(self, key, value):
            self.seen.append(value)
            return [(value, len(self.seen))]

    mapper = Remembering()
    assert list(run(Items("abcdef"), mapper, split_size=1, cluster=engine)) == [(c, 1) for c in "abcdef"]
    assert mapper.seen == []


def test_no_record_of_a_parse_is_cut(work):
    class Paragraphs(Mapper):
        def parse(self, lines):
            for self.title in lines:
                yield self.title, list(iter(lines.__next__, ""))

        def map(self, key, value):
            return [((key == self.title, len(value)), 1)]

    write("in", "".join(f"title {n}\na\nb\n\n" for n in range(3000)))
    assert dict(run("in", Paragraphs(), add)) == {(True, 2): 3000}
    assert run("in", Mapper()).stats["map_tasks"] > 1


def test_the_context_works_in_a_unit_test(work):
    mapper = Mapper()
    mapper.context.count("seen", 2)
    assert (mapper.context.counters, mapper.context.path) == ({"seen": 2}, None)
    assert mapper.context.file(write("side", "x")).read_text() == "x"


def test_what_tasks_print_reaches_stderr_and_not_the_result(capfd, engine):
    def noisy(_, item):
        print("printed")
        os.write(1, b"descriptor\n")
        sys.stderr.write("e" * 1_000_000)
        return [(item, 1)]

    assert list(run(Items("a"), noisy, cluster=engine)) == [("a", 1)]
    out, err = capfd.readouterr()
    shown = out + err if engine == "inline" else err
    assert "printed" in shown and "descriptor" in shown and "e" * 1_000_000 in shown


@pytest.mark.parametrize("reducer", [None, collect])
@pytest.mark.parametrize(
    "returned",
    ["ab", "word", ("ab", "cd"), ("a", 1), ((1, 2), (3, 4)), ["ab", "cd"], [(1, 2, 3)], {(1, 2): 3}, 7],
)
def test_what_is_not_pairs_is_refused_with_its_place(work, returned, reducer):
    write("in", "good\n" * 30 + "bad\ngood\n")
    message = failure(
        "in", lambda _, line: returned if line == "bad" else [(line, 1)], reducer, split_size="1MB"
    )
    assert message.startswith('Job failed in map, at in line 31: "bad"') and "pair" in message


class Unbuildable(Exception):
    def __init__(self, a, b):
        super().__init__(f"{a} and {b}")
        self.generator = (n for n in ())


def recurse():
    recurse()


def throw(error):
    raise error


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (lambda: next(iter(())), "StopIteration"),
        (lambda: sys.exit(0), "SystemExit: 0"),
        (lambda: throw(Unbuildable(1, 2)), "Unbuildable: 1 and 2"),
        (lambda: open("no such file"), "FileNotFoundError"),  # noqa: SIM115
        (recurse, "RecursionError"),
        (lambda: throw(asyncio.CancelledError()), "CancelledError"),
    ],
)
@pytest.mark.parametrize("method", ["setup", "parse", "map", "groupby", "teardown", "reduce", "yielding"])
def test_any_exception_fails_the_job_at_the_users_line(work, fault, expected, method):
    def broken(*_):
        fault()

    def yielding(*_):
        yield "k", fault()

    mapper, reducer = Mapper(), broken if method == "reduce" else collect
    if method != "reduce":
        setattr(mapper, *(("map", yielding) if method == "yielding" else (method, broken)))
    message = failure(write("in", "text\n"), mapper, reducer, "out")
    assert expected in message and "fault()" in message
    assert "mapreduce/tasks/m" not in message and "framework/" not in message
    assert not (work / "out").exists()


def test_a_parse_cannot_swallow_an_unreadable_line(work):
    class Forgiving(Mapper):
        def parse(self, lines):
            try:
                yield from enumerate(lines)
            except Exception:
                return

    assert "in line 2" in failure(write("in", b"a\n\xff\n"), Forgiving())


def test_a_value_that_cannot_be_kept_is_an_error(work):
    assert "writer=Pickle()" in failure(Items([1]), lambda *_: [("k", object())], Reducer(), "out")


@pytest.mark.parametrize("reducer", [None, collect])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [(lambda: (n for n in ()), "cannot be pickled"), (lambda: throw(asyncio.CancelledError()), "Cancelled")],
)
def test_a_cancelled_call_or_a_value_that_cannot_be_pickled_names_its_record(work, reducer, fault, cause):
    write("in", "good\n" * 30 + "bad\n" + "good\n" * 3000)
    message = failure("in", lambda _, line: [("k", fault() if line == "bad" else line)], reducer)
    assert message.startswith('Job failed in map, at in line 31: "bad"') and cause in message


def test_records_are_input_only_once_however_many_steps_they_pass(capsys):
    result = run(MapReduce(MapReduce(Items(range(10)), Mapper()), Mapper()), Mapper())
    assert result.stats["records_read"] == 10 and "input   10 records" in capsys.readouterr().err


@pytest.mark.parametrize("fault", ["crash", "timeout"])
def test_a_task_that_dies_or_hangs_gets_four_tries(work, fault):
    class Misbehaving(Mapper):
        def setup(self):
            with open("tries", "a") as file:
                file.write("x")
            os.abort() if fault == "crash" else time.sleep(300)

    timeout = 1.5 if fault == "timeout" else None
    message = failure(write("in.txt", "x"), Misbehaving(), task_timeout=timeout, cluster="local")
    assert "at in.txt, after 4 tries" in message and ("task_timeout" if timeout else "SIGABRT") in message
    assert timeout or (work / "tries").read_text() == "xxxx"


class Misspelt(Mapper):
    def mapper(self, key, value):
        return [(value, 1)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"mapper": Mapper}, "write Mapper()"),
        ({"mapper": Misspelt()}, "defines mapper() but no map()"),
        ({"mapper": Reducer()}, "must be a Mapper"),
        ({"combiner": add}, "needs a reducer"),
        ({"partitions": 0}, "partitions must be"),
        ({"partitions": 10**7}, "from 1 to 65,536"),
        ({"memory": "lots"}, "memory must be"),
        ({"memory": "99999999999TB"}, "memory must be"),
        ({"encoding": "klingon"}, "klingon"),
        ({"input": [1, 2]}, "Items"),
    ],
)
def test_a_mistake_in_the_job_is_named_at_once(options, expected):
    with pytest.raises((TypeError, ValueError)) as caught:
        MapReduce(**{"input": "in"} | options)
    assert expected in str(caught.value)


@pytest.mark.parametrize("n", [float("nan"), float("inf"), 1 << 64, 1e308])
def test_a_count_that_cannot_be_recorded_fails_the_job(n):
    class Counting(Mapper):
        def map(self, key, value):
            self.context.count("total", value)
            return [(key, value)]

    assert "counter 'total'" in failure(Items([n, n]), Counting())


def test_one_object_may_be_mapper_combiner_and_reducer(work):
    class All(Mapper, Reducer):
        def map(self, key, value):
            return [(self.context.path, 1)] * 2

        def reduce(self, key, values):
            return sum(values)

    code = All()
    write("in", "a\n" * 10)
    assert dict(run("in", code, code, combiner=code, memory=1)) == {"in": 20}


def test_a_misnamed_method_is_noticed_beside_setup():
    class Misnamed(Reducer):
        def setup(self): ...

        def reducer(self, key, values): ...

    with pytest.raises(TypeError, match="no reduce"):
        MapReduce("in", words, Misnamed())


def test_a_bad_pair_before_groupby_is_blamed_on_its_record():
    class Grouping(Mapper):
        def map(self, key, value):
            return [value]

        def groupby(self, pairs):
            return pairs

    assert failure(Items(["ab"]), Grouping()).startswith("Job failed in map, at item 1")


def test_a_timeout_may_be_endless():
    assert list(run(Items([0]), task_timeout=float("inf"), cluster="local")) == [(1, 0)]


def test_a_value_that_cannot_be_unpickled_is_not_blamed_on_us():
    class Broken:
        def __reduce__(self):
            return int, ("x",)

    step = MapReduce(Items([0]), lambda *_: [(1, Broken())])
    assert "unpickling its output" in failure(step.input, step.mapper)
    assert "unpickling the previous step's output" in failure(step)


def test_a_data_frame_is_not_taken_for_its_column_names():
    frame = pytest.importorskip("pandas").DataFrame({"a": [1]})
    with pytest.raises(TypeError, match="itertuples"):
        Items(frame)
    with pytest.raises(TypeError, match="Items"):
        MapReduce(frame)


def yielding(*_):
    yield "k", 1


async def waiting(*_): ...


async def waiting_and_yielding(*_):
    yield "k", 1


class Waiting:
    __call__ = waiting


def code_with(role, method, function):
    code = Mapper() if role == "mapper" else Reducer()
    setattr(code, method, function)
    return {"reducer": add, role: code}


@pytest.mark.parametrize("role", ["mapper", "reducer", "combiner"])
def test_a_setup_whose_body_or_pairs_would_be_lost_is_refused(role):
    with pytest.raises(TypeError, match=r"setup\(\) must not yield"):
        run(Items([1]), **code_with(role, "setup", yielding))
    for setup, cause in ((lambda: yielding(), "yield"), (lambda: [("k", 1)], "return pairs")):
        message = failure(Items([1]), **code_with(role, "setup", setup))
        assert message.startswith("Job failed in setup") and f"must not {cause}" in message
    assert list(run(Items([1]), **code_with(role, "setup", lambda: ["ab"]))) == [(1, 1)]


@pytest.mark.parametrize("function", [waiting, waiting_and_yielding, Waiting()])
def test_async_code_is_refused_except_in_a_mappers_calls(function):
    keywords = ("reducer", "combiner", "partitioner", "sort_key", "sort_values")
    for options in (
        *({"reducer": add, keyword: function} for keyword in keywords),
        *(code_with("mapper", name, function) for name in ("setup", "parse", "groupby", "teardown")),
        *(code_with("reducer", name, function) for name in ("setup", "reduce", "teardown")),
    ):
        with pytest.raises(TypeError, match="must not be async"):
            run(MapReduce(Items([1]), **options))


def test_a_counter_may_be_named_after_a_file_whose_name_is_not_unicode():
    class Counting(Mapper):
        def map(self, key, value):
            self.context.count("\udcff.txt")
            return [(key, self.context.counters["\udcff.txt"])]

    result = run(MapReduce(Items("ab"), Counting()), Counting())
    assert (list(result), result.counters) == ([(1, 2), (2, 2)], {r"\udcff.txt": 4})


def test_a_file_that_a_worker_lacks_names_the_remedy(work, engine):
    message = failure(Items([0]), lambda *_: open("absent.json"), cluster=engine)  # noqa: SIM115
    assert "absent.json" in message
    assert ("give it in files=" in message) == (engine not in ("inline", "local"))
