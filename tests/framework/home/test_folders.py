from contextlib import closing

import pytest

from framework.errors import ClusterError
from framework.home.folders import Home
from tests.support.store import flip_a_byte


def test_a_flipped_bit_never_changes_what_a_node_remembers():
    with closing(Home().claim("member")) as folder:
        folder.state.id, folder.state.address = "3fa9c1", "127.0.0.1:7000"
        folder.state.epoch, folder.state.members = (3, "7b8975"), ("3fa9c1", "7b8975")
        folder.state.addresses = ("127.0.0.1:7001",)
        folder.save()
    path = folder.path / "node.json"
    name_of_format = path.read_bytes().index(b"format")
    for offset in range(path.stat().st_size):
        flip_a_byte(path, offset)
        if offset in range(name_of_format, name_of_format + len("format")):  # The field has a default.
            assert Home().states() == [folder.state]
        else:
            with pytest.raises(ClusterError, match=r"node\.json is damaged"):
                Home().states()
        flip_a_byte(path, offset)
