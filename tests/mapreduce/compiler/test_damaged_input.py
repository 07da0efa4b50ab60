"""A seeded sample of what `make fuzz` tries."""

import random

import pytest

from tests.fuzz.compiled import TARGETS, samples
from tests.fuzz.targets import without_pickle


@pytest.mark.parametrize("target", TARGETS)
def test_sound_input_with_seeded_damage_is_read_rightly_or_refused(target):
    generator, sound = random.Random(1), samples(target)
    with without_pickle():
        for _ in range(2000):
            data = bytearray(generator.choice(sound))
            for _ in range(generator.randrange(3)):
                start = generator.randrange(len(data) + 1)
                damage = generator.choice([b"", b"\xff" * 9, b'"', b"\\", b"\0", generator.randbytes(1)])
                data[start : start + generator.randrange(3)] = damage
            TARGETS[target](bytes(data))
