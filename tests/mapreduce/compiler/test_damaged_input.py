"""A seeded sample of what `make fuzz` tries."""

import pytest

from tests.fuzz.compiled import TARGETS, samples
from tests.fuzz.damage import damaged
from tests.fuzz.targets import without_pickle


@pytest.mark.parametrize("target", TARGETS)
def test_sound_input_with_seeded_damage_is_read_rightly_or_refused(target):
    inputs = damaged(samples(target), 2000, [b'"', b"\\", b"\0"])
    with without_pickle():
        for data in inputs:
            TARGETS[target](data)
