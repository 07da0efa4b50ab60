import pytest

from mapreduce import mapreduce
from tests.support.gates import Gate, word_count, write_input
from tests.support.programs import parts


@pytest.fixture
def undisturbed(work):
    """Writes the word count's input. Gives the parts and counters of a run that nothing happens to."""
    write_input(work / "in")
    (work / "calm").mkdir()
    result = mapreduce(word_count(work, Gate(work / "calm", "nowhere"), "expected"), cluster="inline")
    return parts(work / "expected"), result.counters
