"""Random programs on random graphs, with runs and frames so small that every boundary is crossed."""

import random
from collections import defaultdict
from types import SimpleNamespace

import pytest

from mapreduce import Items, mapreduce
from mapreduce.graph import GraphJob, VertexProgram


class Erratic(VertexProgram):
    def __init__(self, talks, strays):
        self.talks, self.strays = talks, strays

    def parse(self, line):
        return line

    def compute(self, vertex, messages):
        rng = random.Random(f"{vertex.id} {vertex.superstep}")
        edges = list(zip(vertex.edges, vertex.weights, strict=True)) if rng.random() < 0.3 else vertex.degree
        vertex.value = vertex.value, vertex.total_vertices, sorted(messages), edges
        if vertex.superstep < 4 and rng.random() < self.talks:
            vertex.send_to_neighbours(rng.random())
        if vertex.superstep < 4 and rng.random() < self.strays:
            vertex.send(rng.randrange(80), rng.random())
        if rng.random() < 0.8:
            vertex.vote_to_halt()


def in_a_loop(program, lines):
    edges = defaultdict(list)
    for vertex_id, _, targets in lines:
        edges[vertex_id] += targets.items() if isinstance(targets, dict) else [(to, 1) for to in targets]
    values = dict.fromkeys([*edges, *(to for some in edges.values() for to, _ in some)])
    superstep, inbox = 0, {vertex_id: [] for vertex_id in values}
    while inbox:
        total, arrived, inbox = len(values), inbox, defaultdict(list)
        for vertex_id, messages in arrived.items():
            targets, weights = [to for to, _ in edges[vertex_id]], [w for _, w in edges[vertex_id]]
            vertex = SimpleNamespace(id=vertex_id, value=values.get(vertex_id), degree=len(targets))
            vars(vertex).update(edges=targets, weights=weights, superstep=superstep, total_vertices=total)
            said, sent, halted = [], [], []
            vertex.send_to_neighbours = said.append
            vertex.send = lambda *pair, sent=sent: sent.append(pair)
            vertex.vote_to_halt = lambda halted=halted: halted.append(True)
            program.compute(vertex, messages)
            values[vertex_id] = vertex.value
            for to, message in [*sent, *((to, message) for message in said for to in targets)]:
                inbox[to].append(message)
            if not halted:
                inbox.setdefault(vertex_id, [])
        superstep += 1
    return values


@pytest.mark.parametrize("seed", range(18))
def test_a_job_gives_what_a_plain_loop_gives(seed, monkeypatch):
    for name in ("edges.RUN_EDGES", "loading.RUN_EDGES"):
        monkeypatch.setattr(f"mapreduce.graph.{name}", 5)
    rng, lines = random.Random(seed), []
    for _ in range(60):
        targets = rng.choices(range(60), k=rng.choice([0, 1, 2, 5, 12]))
        lines.append((rng.randrange(50), None, rng.choice([targets, {to: rng.random() for to in targets}])))
    program = Erratic(talks=[1, 0.5, 0.05][seed % 3], strays=[0, 0.2][seed % 2])
    options = {
        "partitions": rng.choice([1, 3]),
        "memory": rng.choice(["4kB", "512MB"]),
        "checkpoint_every": 3,
    }
    result = mapreduce(GraphJob(Items(lines), program, **options), cluster="inline")
    assert dict(result) == in_a_loop(program, lines)
