from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from framework.protocol.store_messages import Entry
from framework.roles.metadata.log import Transaction, Write
from framework.roles.metadata.versions import Versions


def applied(transactions):
    history = []
    versions = Versions(lambda: history)
    for transaction in transactions:
        history.append(transaction)
        versions.apply([transaction])
    return versions


def storing(change, made_at, *replaces):
    return Transaction(change, made_at, (Write("/a", Entry(change, 1), replaces),))


def test_a_late_copy_of_a_change_costs_no_write_that_came_after_it():
    # One master stores `old` and replaces it with `later`. The other, which knows of neither, stores `new`,
    # and then gets a copy of the request for `old` that was long on its way.
    story = [storing("old", 1), storing("later", 2, "old"), storing("new", 3), storing("old", 4, "new")]
    for transactions in permutations(story):
        versions = applied(transactions)
        assert (versions.seen("/a"), versions.uses) == (("later", "new"), {"later": 1, "new": 1})


def test_a_late_copy_of_a_change_does_not_take_the_name_from_a_later_write():
    for transactions in permutations([storing("old", 1), storing("new", 2), storing("old", 3, "new")]):
        assert applied(transactions).names.get("/a").blob == "new"


def test_of_a_job_that_was_committed_twice_the_later_blobs_are_kept_as_release_0_2_0_kept_them():
    commits = [Transaction("job", at, (Write("/a", Entry(f"job-{at}", 1), ()),)) for at in (1, 2)]
    for transactions in permutations(commits):
        assert applied(transactions).uses == {"job-2": 1}


@st.composite
def any_transaction(draw):
    """Its id may be that of another one with other writes, as when two attempts commit one job."""
    change, writes = draw(st.sampled_from("pqrs")), []
    for path in draw(st.lists(st.sampled_from(["/a", "/b"]), unique=True)):
        entry = draw(st.sampled_from([None, Entry(f"{change}-0", 1), Entry(f"{change}-1", 1)]))
        seen = draw(st.lists(st.sampled_from("pqrs".replace(change, "")), unique=True))
        writes.append(Write(path, entry, tuple(seen)))
    return Transaction(change, draw(st.integers(0, 3)), tuple(writes))


@given(st.lists(any_transaction(), min_size=2, max_size=4))
def test_transactions_give_the_same_names_in_any_order(transactions):
    def outcome(versions):
        return versions.seen("/a"), versions.seen("/b"), versions.uses, versions.names.blobs

    expected = outcome(applied(transactions))
    for order in permutations(transactions):
        assert outcome(applied(order)) == expected
