"""Random functions give in the evaluator what they give in CPython.

`COMPILER_SEEDS=20000` tries more, and `COMPILER_SEEDS=512:513` only the one with that number.
"""

import os
from random import Random

import pytest

from tests.support.evaluator import compare
from tests.support.generated import Author, row_of

_FIRST, _, _END = os.environ.get("COMPILER_SEEDS", "100").rpartition(":")
SEEDS = range(int(_FIRST or 0), int(_END))
SEEDS_IN_A_TEST = 100
RECORDS = 12
pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore:Bitwise inversion")


def share_of(seed):
    """Compare one function's runs, and return how many of its records the evaluator has finished."""
    random = Random(seed)
    is_reducer = random.random() < 0.3
    module = f"# seed {seed}" + Author(random).module(is_reducer=is_reducer)
    keys = [random.choice([number, f"é{number}", ("a", number)]) for number in range(RECORDS)]
    if is_reducer:
        records = [(key, [row_of(random) for _ in range(random.randint(1, 2))]) for key in keys]
    else:
        records = [(key, row_of(random)) for key in keys]
    source = random.choice(["objects", "groups" if is_reducer else "frame"])
    collectors = ["pairs", random.choice(["writer", "frame", "keyed frame"])]
    return compare(module, records, is_reducer=is_reducer, source=source, collectors=collectors).compiled


@pytest.mark.parametrize("first", SEEDS[::SEEDS_IN_A_TEST])
def test_generated_functions_are_exact_and_most_records_finish_in_the_evaluator(first):
    seeds = range(first, min(first + SEEDS_IN_A_TEST, SEEDS.stop))
    compiled = sum(map(share_of, seeds))
    assert compiled > 0.5 * RECORDS * len(seeds) or len(seeds) < SEEDS_IN_A_TEST
