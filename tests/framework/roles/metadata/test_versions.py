from itertools import permutations

import pytest

from framework.roles.metadata.log import Write
from framework.roles.metadata.versions import Versions
from framework.store_messages import Entry

# One master stores `old` and replaces it with `later`. The other, which knows of neither, stores `new`,
# and then gets a copy of the request for `old` that was long on its way.
WRITES = [("old", 1, ()), ("later", 2, ("old",)), ("new", 3, ()), ("old", 4, ("new",))]


@pytest.mark.parametrize("writes", list(permutations(WRITES)))
def test_a_late_copy_of_a_change_costs_no_write_that_came_after_it(writes):
    versions, made = Versions(), set()
    for change, made_at, replaces in writes:
        versions.apply(Write("/a", Entry(change, 1), replaces), change, made_at, again=change in made)
        made.add(change)
    assert (versions.seen("/a"), versions.uses) == (("later", "new"), {"later": 1, "new": 1})
