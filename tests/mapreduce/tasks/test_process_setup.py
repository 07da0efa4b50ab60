"""`setup_process`."""

import os
from dataclasses import dataclass, field

import pytest

from mapreduce import Items, Mapper, Reducer, mapreduce
from mapreduce.graph import GraphJob, VertexProgram
from tests.support.jobs import failure, run
from tests.support.programs import python, write

pytestmark = pytest.mark.usefixtures("work")


@pytest.mark.parametrize("cluster", ["inline", "local"])
def test_the_object_lasts_as_long_as_its_process(cluster):
    @dataclass(slots=True)
    class Lookup(Mapper):
        seen: list = field(default_factory=list)

        def setup_process(self):
            self.weights = self.context.file("weights").read_text()
            self.count = self.context.count

        def map(self, number, _):
            self.count("records")
            self.seen.append(number)
            yield os.getpid(), (self.weights, len(self.seen))

    write("weights", "0.5")
    result = run(Items(range(12)), Lookup(), split_size=1, files=["weights"], concurrency=1, cluster=cluster)
    assert [value for _, value in result] == [("0.5", seen) for seen in range(1, 13)]
    assert result.counters == {"records": 12}


def test_it_may_set_a_global_or_a_class_attribute_of_the_program():
    program = """
        from mapreduce import Items, Mapper, MapReduce, mapreduce

        MODEL, TABLE = None, {}

        def predict():
            return MODEL, TABLE.get("a"), Predict.shared

        class Predict(Mapper):
            shared = None

            def setup_process(self):
                global MODEL
                MODEL, TABLE["a"], Predict.shared = "model", "table", "class"

            def map(self, number, _):
                yield predict(), 1

        job = MapReduce(Items(range(8)), Predict(), lambda _, ones: sum(ones), split_size=1, concurrency=1)
        print(list(mapreduce(job)))
    """
    assert python(write("program.py", program)).stdout == "[(('model', 'table', 'class'), 8)]\n"


def test_reducers_and_combiners_are_set_up_once_each():
    class Scaled(Reducer):
        def __init__(self, name):
            self.name = name

        def setup_process(self):
            self.context.count(self.name)
            self.scale = 1

        def reduce(self, _, values):
            return self.scale * sum(values)

    options = {"combiner": Scaled("combiner"), "partitions": 3, "split_size": 1}
    result = run(Items(range(9)), lambda _, n: [(n % 3, 1), (n % 3, 1)], Scaled("reducer"), **options)
    assert (dict(result), result.counters) == ({0: 6, 1: 6, 2: 6}, {"combiner": 1, "reducer": 1})


def test_a_vertex_program_is_set_up_once_for_parsing_supersteps_and_output():
    class Steps(VertexProgram):
        def setup_process(self):
            self.context.count("loads")
            self.step = 2

        def parse(self, line):
            self.context.count("lines")
            return line, self.step, []

        def compute(self, vertex, messages):
            vertex.value += self.step

        def output(self, vertex_id, value):
            return value * self.step

    job = GraphJob(Items("abc"), Steps(), max_supersteps=3, partitions=2, concurrency=1, split_size=1)
    result = mapreduce(job, cluster="local")
    assert (dict(result), result.counters) == (dict.fromkeys("abc", 16), {"loads": 1, "lines": 3})


def test_an_error_in_it_is_named():
    class Broken(Mapper):
        def setup_process(self):
            raise ValueError("no such model")

    class Yields(Mapper):
        def setup_process(self):
            yield

    message = failure(Items([1]), Broken())
    assert message.startswith("Job failed in setup_process\n")
    assert "ValueError: no such model" in message
    assert "Yields.setup_process() must not yield" in failure(Items([1]), Yields())
