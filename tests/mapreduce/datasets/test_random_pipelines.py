"""Random pipelines give what the same operations give on lists.

Every operation takes and gives dicts of a key `k`, a number `v` and a text `s`, so any may follow any other.
Those whose order is not promised end in a sort.
"""

import csv
import functools
import json
import random
from collections import Counter
from pathlib import Path

import pytest

import mapreduce as mr
from mapreduce.reducers import Count, Max, Sum

MOST_RECORDS = 400
NAMES = [{"k": 0, "name": "zero"}, {"k": 2, "name": "two"}, {"k": None, "name": "?"}, {"k": 2, "name": "ii"}]


def row(k, v, s):
    return {"k": k, "v": v, "s": s}


def none_first(record):
    return record["k"] is not None, record["k"]


def whole(record):
    return none_first(record), record["v"], record["s"]


def grouped(rows):
    groups = {}
    for record in sorted(rows, key=none_first):
        groups.setdefault(record["k"], []).append(record)
    return groups.items()


def bump_in_place(record):
    record["v"] += 1
    return record


def repeat(record):
    for copy in range(record["v"] % 3):
        yield row(record["k"], record["v"] + copy, record["s"])


def drop_thirds(records):
    return [record for record in records if record["v"] % 3]


def both_ends(key, records):
    return [row(key, len(records), records[0]["s"]), records[-1]]


def named(record):
    return row(record["k"], record["v"], record["name"] or "")


def joined(rows, *, keeps_unmatched):
    for record in rows:
        names = [other["name"] for other in NAMES if record["k"] is not None and other["k"] == record["k"]]
        for name in names or [""] * keeps_unmatched:
            yield record | {"s": name}


@functools.cache
def drawn(operation, *arguments):
    """Return the positions that an operation draws, which depend on nothing but its arguments."""
    return list(getattr(mr.from_items(range(MOST_RECORDS)), operation)(*arguments))


def at(positions, rows):
    return [rows[position] for position in positions if position < len(rows)]


# Each is a function of a dataset and one of a list. Both also take a small number.
OPERATIONS = {
    "map": (
        lambda ds, n: ds.map(lambda r: {"k": r["v"] % n, "v": r["v"] * 3 - n, "s": r["s"]}),
        lambda rows, n: [row(r["v"] % n, r["v"] * 3 - n, r["s"]) for r in rows],
    ),
    "map of one field": (
        lambda ds, n: ds.map(lambda r: {"k": r["k"], "v": n, "s": "x"}),
        lambda rows, n: [row(r["k"], n, "x") for r in rows],
    ),
    "map in place": (
        lambda ds, n: ds.map(bump_in_place),
        lambda rows, n: [r | {"v": r["v"] + 1} for r in rows],
    ),
    "filter": (
        lambda ds, n: ds.filter(lambda r: r["v"] % n),
        lambda rows, n: [r for r in rows if r["v"] % n],
    ),
    "flat_map": (lambda ds, n: ds.flat_map(repeat), lambda rows, n: [c for r in rows for c in repeat(r)]),
    "select": (lambda ds, n: ds.select("s", "k", "v"), lambda rows, n: rows),
    "map_batches": (lambda ds, n: ds.map_batches(drop_thirds, n), lambda rows, n: drop_thirds(rows)),
    "branch": (
        lambda ds, n: mr.Dataset.union(*ds.branch(lambda r: r["v"] % n)),
        lambda rows, n: sorted(rows, key=lambda r: not r["v"] % n),
    ),
    "union": (
        lambda ds, n: ds.map(bump_in_place).union(ds),
        lambda rows, n: [r | {"v": r["v"] + 1} for r in rows] + rows,
    ),
    "limit": (lambda ds, n: ds.limit(n * 7), lambda rows, n: rows[: n * 7]),
    "enumerate": (
        lambda ds, n: ds.enumerate().map(lambda pair: pair[1] | {"v": pair[0]}),
        lambda rows, n: [r | {"v": position} for position, r in enumerate(rows)],
    ),
    "sort": (lambda ds, n: ds.sort("k"), lambda rows, n: sorted(rows, key=none_first)),
    "sort in reverse": (
        lambda ds, n: ds.sort(lambda r: r["v"] % n, reverse=True, memory=1),
        lambda rows, n: sorted(rows, key=lambda r: r["v"] % n, reverse=True),
    ),
    "top": (
        lambda ds, n: ds.sort("s", reverse=True).limit(n * 5),
        lambda rows, n: sorted(rows, key=lambda r: r["s"], reverse=True)[: n * 5],
    ),
    "sample": (lambda ds, n: ds.sample(0.7, 1), lambda rows, n: at(drawn("sample", 0.7, 1), rows)),
    "shuffle": (lambda ds, n: ds.shuffle(1), lambda rows, n: at(drawn("shuffle", 1), rows)),
    "distinct": (
        lambda ds, n: ds.distinct(("k", "s")).sort(("k", "v", "s")),
        lambda rows, n: sorted({(r["k"], r["s"]): r for r in reversed(rows)}.values(), key=whole),
    ),
    "count_values": (
        lambda ds, n: ds.count_values("s").sort("value").map(lambda c: row(c.count % n, c.count, c.value)),
        lambda rows, n: [row(c % n, c, s) for s, c in sorted(Counter(r["s"] for r in rows).items())],
    ),
    "aggregate": (
        lambda ds, n: ds.group_by("k").aggregate(v=Sum("v"), s=Max("s")).sort("k"),
        lambda rows, n: [row(k, sum(r["v"] for r in g), max(r["s"] for r in g)) for k, g in grouped(rows)],
    ),
    "count by two fields": (
        lambda ds, n: ds.group_by(("k", "s")).aggregate(v=Count()).sort(("k", "v", "s")),
        lambda rows, n: sorted(
            (row(k, c, s) for (k, s), c in Counter((r["k"], r["s"]) for r in rows).items()), key=whole
        ),
    ),
    "map_groups": (
        lambda ds, n: ds.group_by("k").map_groups(both_ends).sort("k"),
        lambda rows, n: [r for k, g in grouped(rows) for r in both_ends(k, g)],
    ),
    "inner join": (
        lambda ds, n: ds.join(mr.from_items(NAMES), "k").map(named),
        lambda rows, n: list(joined(rows, keeps_unmatched=False)),
    ),
    "left join": (
        lambda ds, n: ds.join(mr.from_items(NAMES), "k", "left", memory=1000).map(named),
        lambda rows, n: list(joined(rows, keeps_unmatched=True)),
    ),
    "anti join with itself": (
        lambda ds, n: ds.join(ds.limit(2), "v", "anti"),
        lambda rows, n: [r for r in rows if r["v"] not in [first["v"] for first in rows[:2]]],
    ),
}


def sources(chosen):
    """Return a name, a dataset and a list for each way to read some random rows."""
    rows = [
        row(
            chosen.choice([None, 0, 0, 1, 2, 3]),
            chosen.randrange(-20, 60),
            chosen.choice(["a", "b,", "é", "ab"]),
        )
        for _ in range(60)
    ]
    Path("lines").mkdir()
    for name, part in {"a": rows[:45], "b": [], "c": rows[45:]}.items():
        Path(f"lines/{name}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in part))
    with open("rows.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0], *(record.values() for record in rows)])
    return [
        ("from_items", mr.from_items(rows), rows),
        ("read_jsonl", mr.read_jsonl("lines", split_size=700), rows),
        ("read_csv", mr.read_csv("rows.csv", types={"k": int, "v": int}), rows),
    ]


def pipelines(seed):
    """Yield pipelines that between them have every operation. Some begin with a part of an earlier one."""
    chosen = random.Random(seed)
    starts, shared = sources(chosen), []
    waiting = chosen.sample(list(OPERATIONS), len(OPERATIONS))
    while waiting:
        name, ds, rows = chosen.choice(shared if shared and chosen.random() < 0.4 else starts)
        for _ in range(min(len(waiting), chosen.randint(2, 5))):
            operation, n = waiting.pop(), chosen.randint(2, 6)
            on_dataset, on_list = OPERATIONS[operation]
            name, ds, rows = f"{name}, {operation} {n}", on_dataset(ds, n), on_list(rows, n)
            assert len(rows) <= MOST_RECORDS
            shared.append((name, ds, rows))
        yield name, ds, rows


def check(seed, run_together, **keywords):
    made = list(pipelines(seed))
    found = run_together({name: ds for name, ds, _ in made}, **keywords).records
    for name, _, rows in made:
        assert found[name] == rows, name
    assert sum(len(rows) for _, _, rows in made) > 20


@pytest.mark.parametrize("seed", range(4))
def test_random_pipelines_give_what_lists_give_on_one_slot(seed, run_together):
    check(seed, run_together)


@pytest.mark.parametrize("seed", [0, 4])
def test_random_pipelines_give_what_lists_give_on_three_slots(seed, run_together, three_slots):
    check(seed, run_together, **three_slots)
