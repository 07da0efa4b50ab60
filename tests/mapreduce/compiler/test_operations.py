"""Each operation of the evaluator gives what CPython does, for every combination of some corner values."""

from itertools import product
from random import Random

import pytest

from tests.support.corners import NUMBERS, TEXTS, special_characters
from tests.support.evaluator import compare
from tests.support.operations import ANYTHING, OPERATIONS, mapper_of

pytestmark = pytest.mark.filterwarnings("ignore:Bitwise inversion")


@pytest.mark.parametrize(("operation", "pools"), OPERATIONS, ids=[operation for operation, _ in OPERATIONS])
def test_an_operation_is_exact(operation, pools):
    records = list(enumerate((*operands, None, None)[:3] for operands in product(*pools)))
    if "set(" in operation:  # A NaN's place in a set depends on its address.
        records = [record for record in records if "nan" not in repr(record).lower()]
    share = compare(mapper_of(operation), records, collectors=["pairs"])
    assert share.compiled, share.reasons
    # This only adds the reading and writing of frames, for which a sample has every kind of value.
    sample = Random(0).sample(records, min(len(records), 200))
    compare(mapper_of(operation), sample, source="frame", collectors=["frame"])


@pytest.mark.parametrize(
    "operation",
    [
        "a.split(), a.strip(), a.split(None, 1), len(a), a[1:-1], [x for x in a]",
        "b.lower(), b.upper(), b.isalpha(), b.isdigit(), b.isalnum(), b.isascii(), a.lower(), a.upper()",
        r"re.findall(r'\w+', a), re.findall(r'\d+', a), re.sub(r'\s+', '_', a), re.findall(r'\b\w+\b', a)",
        "int(b) if b.isdecimal() else 0, float(b + '1') if b.isspace() and b > ' ' or b.isdecimal() else 0",
    ],
    ids=["cutting", "case", "patterns", "numbers"],
)
def test_every_space_digit_and_special_case_is_exact_and_stays_compiled(operation):
    characters = [*map(chr, range(256)), *special_characters(), "\ud800", "\udfff", "\U0010ffff"]
    records = [(0, (f"{each}a{each}{each}Bcdefghi{each}", each, None)) for each in characters]
    assert compare(mapper_of(operation), records, collectors=["frame"]).compiled == len(records)


@pytest.mark.parametrize("flags", ["re.I", "re.A", "re.I | re.A", "re.X", "re.S | re.M"])
@pytest.mark.parametrize("pattern", [r"[a-z]+", r"[^a-z #]+", r"\b\w+\b", r"[\s\d]+"])
def test_a_pattern_keeps_its_flags(pattern, flags):
    module = f"PATTERN = re.compile({pattern!r}, {flags})\n" + mapper_of(
        "PATTERN.findall(a), PATTERN.sub('-', a)"
    )
    records = [(0, ("Az ſK İı#é\n٣3\x1c\xa0_", None, None))]
    assert compare(module, records, collectors=["pairs"]).compiled == 1


def test_every_kind_of_key_is_written_or_refused_as_in_python():
    module = "def code(_, key):\n    yield key, 1\n    yield (key, (key, None)), 2\n"
    assert compare(module, list(enumerate([*NUMBERS, *TEXTS, *ANYTHING]))).compiled > 100


def test_words_are_counted_and_cut_wherever_their_spaces_fall():
    generator = Random(1)
    texts = [
        "".join(generator.choices("aaa!  \0\t\x1fé\xa0", [9, 9, 9, 3, 9, 9, 1, 1, 1, 1, 1], k=n % 50))
        for n in range(1500)
    ]
    module = mapper_of(r"len(a.split()), a.split(' '), a.split('\0'), a.split('!')")
    records = [(0, (text, None, None)) for text in texts]
    assert compare(module, records, collectors=["pairs"]).compiled == len(records)
