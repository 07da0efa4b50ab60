"""The short cut for JSONProtocol gives what writing and reading each line would."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mapreduce.compat.mrjob.api.protocol import JSONProtocol
from mapreduce.compat.mrjob.wires import Wire

texts = st.text(st.sampled_from('a ~"\\/\x1f\x7fé\ud83d\ude00😀'), max_size=4)
atoms = st.none() | st.booleans() | st.integers() | st.floats() | texts
values = st.recursive(
    atoms,
    lambda inner: (
        st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(atoms, inner, max_size=3)
    ),
    max_leaves=6,
)


def nested(depth):
    return (nested(depth - 1),) if depth else {"a": ()}


def opened(wire):
    return wire.open(JSONProtocol().read, JSONProtocol().write)


@settings(max_examples=150)
@given(values, values)
@example(nested(30), nested(30))
@example([2**64, -(2**63) - 1, 10**400, 5e-324, 1e22, -0.0], {1: "a", "1": "b"})
def test_every_wire_reads_back_what_json_does(key, value):
    expected = repr((json.loads(json.dumps(key)), json.loads(json.dumps(value))))
    for wire in Wire:
        (sent,) = opened(wire).send([(key, value)])
        assert sent[0] in (json.dumps(key), json.dumps(key).encode())
        assert repr(opened(wire).receive(*sent)) == expected
        own_key, own_values = opened(wire).receive_group(sent[0], [sent[1]])
        assert repr((own_key, next(own_values))) == expected


@pytest.mark.parametrize("wire", Wire)
def test_what_json_refuses_is_refused(wire):
    endless = []
    endless.append(endless)
    for bad in ({1}, [b"a"], {(1, 2): 3}, endless):
        for pair in ((bad, 1), (1, bad)):
            with pytest.raises((TypeError, RecursionError)):
                list(opened(wire).send([pair]))
