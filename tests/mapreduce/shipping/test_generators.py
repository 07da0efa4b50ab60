import json
import os
import random

import pytest

from mapreduce import Items, Mapper, MapReduce
from mapreduce.client.job import mapreduce
from mapreduce.graph import GraphJob, VertexProgram
from tests.support.jobs import run
from tests.support.programs import python, write


def test_every_kind_of_generator_gives_each_task_its_own_draws_and_setup_the_same(work, on_cluster):
    pytest.importorskip("numpy")
    module = """
        import random
        random.seed(1)
        SEEDED, UNSEEDED = random.Random(1), random.Random()
        alias = UNSEEDED.random
        def default(rng=random.Random(2)): return rng.random()
    """
    write("app/helper.py", module), write("app/late.py", "import random\nRNG = random.Random(3)")
    program = """
        import json, random, numpy as np, helper
        from random import random as bare
        from numpy.random import rand
        from mapreduce import *

        random.seed(7), np.random.seed(7)
        own, new, old = random.Random(7), np.random.default_rng(7), np.random.RandomState(8)
        old.normal()  # which leaves a second one drawn ahead

        def late():
            import late
            return late.RNG.random()

        DRAWS = [
            bare, lambda: random.random(), rand, lambda: np.random.rand(), own.random, new.random, old.normal,
            lambda: new.spawn(1)[0].random(), lambda: helper.SEEDED.random(), helper.UNSEEDED.random,
            lambda: helper.alias(), lambda: helper.default(), late,
        ]

        class Drawing(Mapper):
            system = random.SystemRandom()
            def setup(self):
                self.planes = [draw() for draw in DRAWS]
            def map(self, *_):
                yield "setup", self.planes
                yield from (("map", draw()) for draw in [*DRAWS, self.system.random])

        result = mapreduce(MapReduce(Items(range(400)), Drawing(), lambda _, values: list(values)))
        print(json.dumps([dict(result), result.stats["map_tasks"]]))
    """
    drawn, tasks = json.loads(python(write("app/job.py", program), env=on_cluster).stdout)
    assert tasks > 2 and len(set(drawn["map"])) == len(drawn["map"]) == 400 * 14
    (planes,) = set(map(tuple, drawn["setup"]))
    assert planes[0] == planes[4] == random.Random(7).random()


def test_a_seed_gives_one_answer_and_the_next_job_another():
    def job():
        return list(run(Items(range(20)), lambda *_: [(random.random(), None)], cluster="local"))

    random.seed(7)
    first, second = job(), job()
    random.seed(7)
    assert job() == first and len({*first, *second}) == 40


def test_a_job_that_cannot_draw_leaves_the_programs_generator_alone():
    job = "mapreduce(MapReduce(Items([0]), lambda *_: None))"
    program = f"import random; from mapreduce import *; random.seed(7); {job}; print(random.random())"
    assert float(python("-c", program).stdout) == random.Random(7).random()


def test_a_task_that_is_run_again_draws_the_same(work):
    own = random.Random()

    def mapper(*_):
        drawn = repr((random.random(), own.random()))
        if not os.path.exists("first"):
            write("first", drawn)
            os._exit(1)
        return [(drawn, None)]

    assert list(run(Items([0]), mapper, cluster="local")) == [((work / "first").read_text(), None)]


def test_a_seed_given_in_setup_counts_and_splits_still_differ(work):
    class Seeding(Mapper):
        def setup(self):
            random.seed(1)

        def map(self, *_):
            return [(random.random(), None)]

    write("in/a", "1\n"), write("in/b", "2\n"), write("in/c", "3\n")
    first, second = (list(run("in", Seeding(), split_size="1MB", cluster="local")) for _ in range(2))
    assert first == second and len(set(first)) == 3


def test_reducers_combiners_and_supersteps_draw_their_own():
    class Drawing(VertexProgram):
        def __init__(self):
            self.rng = random.Random(0)

        def compute(self, vertex, messages):
            vertex.value = [*(vertex.value or ()), self.rng.random()]

        def reduce(self, _, values):
            return [self.rng.random(), *(value for each in values for value in each)]

        def map(self, number, _):
            return [(number % 4, [self.rng.random()])] * 2

    code = Drawing()
    graph = mapreduce(GraphJob(Items("abcd"), code, partitions=2, max_supersteps=3), "inline")
    assert len({value for _, values in graph for value in values}) == 12
    result = run(Items(range(8)), code.map, code.reduce, combiner=code.reduce, partitions=2, split_size=1)
    assert len({value for _, values in result for value in values}) == 8 + 8 + 4


def test_a_generator_that_many_items_share_never_repeats_a_draw_and_one_of_their_own_is_exact():
    def draws(generators):
        return [
            draw
            for _, draw in mapreduce(
                MapReduce(Items(generators), lambda n, rng: [(n, rng.random())]), "inline"
            )
        ]

    shared = [random.Random(1)] * 400
    assert len({*draws(shared), *draws(shared)}) == 800
    assert draws(map(random.Random, range(99))) == [random.Random(seed).random() for seed in range(99)]


@pytest.mark.parametrize("engine", ["inline", "local"])
def test_only_a_task_that_drew_from_the_global_generator_is_kept_from_the_cache(work, engine):
    def sometimes(_, line):
        return [(line, random.random() if line == "draw" else 0)]

    write("in/a", "draw"), write("in/b", "plain")
    first, second = (run("in", sometimes, cache=True, cluster=engine) for _ in range(2))
    assert second.stats["map_tasks_reused"] == 1 and dict(first)["draw"] != dict(second)["draw"]
