"""`sample`, `split` and `shuffle` follow the seed and a record's position, and nothing else."""

from pathlib import Path

import mapreduce as mr

NUMBERS = list(range(1000))


def draws(ds):
    train, test = ds.split(0.8, 0.2, seed=1)
    return {"sample": ds.sample(0.3, seed=1), "train": train, "test": test, "shuffle": ds.shuffle(seed=1)}


def values(outputs):
    return {name: [row["value"] for row in rows] for name, rows in outputs.records.items()}


def test_draws_have_about_their_share_and_another_seed_gives_others(run_together):
    ds = mr.from_items(NUMBERS)
    more = {
        "other sample": ds.sample(0.3, seed=2),
        "other shuffle": ds.shuffle(seed=2),
        "none": ds.sample(0),
        "all": ds.sample(1),
        "equal records": ds.map(lambda number: 7).sample(0.3, seed=1),
    }
    found = values(run_together(draws(ds) | more))
    assert 240 < len(found["sample"]) < 360
    assert 150 < len(found["test"]) < 250
    for name in ("sample", "train", "test"):
        assert found[name] == sorted(set(found[name]))
    assert sorted(found["train"] + found["test"]) == sorted(found["shuffle"]) == NUMBERS
    assert 200 < sum(number < 500 for number in found["shuffle"][:500]) < 300
    assert found["other sample"] != found["sample"]
    assert found["other shuffle"] != found["shuffle"]
    assert (found["none"], found["all"]) == ([], NUMBERS)
    assert found["equal records"] == [7] * len(found["sample"])
    # With one seed, each operation still draws numbers of its own.
    assert 60 < len(set(found["test"]) & set(found["shuffle"][:500])) < 140
    assert 30 < len(set(found["test"]) & set(found["sample"])) < 90


def test_draws_do_not_depend_on_splits_or_slots(run_together, three_slots):
    Path("numbers").write_text("".join(f"{number}\n" for number in NUMBERS))
    divided = mr.read_text("numbers", split_size=900).map(int)
    expected = values(run_together(draws(mr.from_items(NUMBERS))))
    assert all(expected.values())
    assert values(run_together(draws(divided), **three_slots)) == expected
