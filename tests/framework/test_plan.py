from mapreduce import Items, Mapper
from tests.support.jobs import failure, run


class Counting(Mapper):
    def map(self, key, value):
        self.context.count(*value)


def test_counters_that_outgrow_a_message_harm_no_node(shared_cluster):
    token = shared_cluster.token
    assert run(Items([("sum", 2**62)] * 4), Counting(), split_size=1, cluster=token).counters == {
        "sum": 2.0**64
    }

    class Naming(Mapper):
        def map(self, key, value):
            self.context.count("x" * (65 << 20))

    assert "more than 64 MB of counters" in failure(Items([0]), Naming(), cluster=token)
    assert list(run(Items("a"), cluster=token)) == [(1, "a")]
