import re

from mapreduce import MapReduce, mapreduce
from tests.support.programs import REAL_DATA, needs_real_data


@needs_real_data
def test_the_books_give_the_published_counts(engine):
    def words(_, line):
        return [(word, 1) for word in re.sub(r'[.,?:;!"]', " ", line).lower().split()]

    counts = dict(mapreduce(MapReduce(REAL_DATA / "books", words, lambda _, ones: sum(ones)), cluster=engine))

    assert (len(counts), sum(counts.values())) == (36_838, 467_880)
    assert [counts[word] for word in ("bureau", "burglar's", "burgundy", "buried", "burla")] == [
        1,
        2,
        5,
        20,
        5,
    ]
