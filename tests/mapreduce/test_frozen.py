"""Frozen dataclasses that share their methods."""

import pickle
from dataclasses import FrozenInstanceError, field, replace

import pytest

from mapreduce.frozen import frozen


@frozen
class Sample:
    name: str
    size: int = 1
    tags: list[str] = field(default_factory=list)


def test_fields_come_from_arguments_keywords_and_defaults():
    assert vars(Sample("a", tags=["x"])) == {"name": "a", "size": 1, "tags": ["x"]}
    assert Sample("a").tags is not Sample("a").tags
    copy = pickle.loads(pickle.dumps(replace(Sample("a"), size=2)))
    assert vars(copy) == {"name": "a", "size": 2, "tags": []}


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [((), {}), (("a", 1, [], 0), {}), (("a",), {"name": "b"}), (("a",), {"sise": 2})],
)
def test_wrong_arguments_are_refused(arguments, keywords):
    with pytest.raises(TypeError):
        Sample(*arguments, **keywords)


def test_an_object_cannot_be_changed():
    with pytest.raises(FrozenInstanceError):
        Sample("a").size = 2
    with pytest.raises(FrozenInstanceError):
        del Sample("a").size
