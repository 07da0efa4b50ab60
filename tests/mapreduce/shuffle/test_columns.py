from hypothesis import given
from hypothesis import strategies as st

from mapreduce.shuffle.columns import from_column, to_column
from mapreduce.shuffle.frames import dumps, loads

texts = st.text("a\0é\ud800", max_size=2)
cells = st.one_of(texts, st.integers(0, 1), st.booleans(), st.lists(texts, max_size=1), st.just(()))
alike = st.sampled_from(
    [
        texts,
        cells,
        st.tuples(texts, cells),
        st.tuples(st.tuples(texts)),
        st.lists(texts, max_size=2).map(tuple),
    ]
)


@given(alike.flatmap(lambda values: st.lists(values, min_size=1, max_size=5)))
def test_values_come_back_from_a_column_as_they_were(values):
    assert repr(list(from_column(loads(dumps(to_column(tuple(values))))))) == repr(values)
