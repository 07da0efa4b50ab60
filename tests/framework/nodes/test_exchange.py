from types import SimpleNamespace

from framework.blocks import BlockWriter
from framework.nodes.exchange import read_pieces
from framework.protocol.messages import Fetch


def test_a_fetch_names_every_attempt_whose_blocks_are_gone(tmp_path):
    blocks = BlockWriter(tmp_path)
    blocks.append(0, b"frame")
    blocks.publish(tmp_path / "kept")
    blocks.close()
    (tmp_path / "cut").write_bytes(b"x")
    executor = SimpleNamespace(blocks_of=lambda job, attempt: tmp_path / attempt)
    assert read_pieces(Fetch("job", ("deleted", "kept", "cut"), 0, 1), executor).missing == ("deleted", "cut")
