"""A worker's copying, between real folders."""

import threading

import pytest

from framework.protocol.store_messages import Absent, CopyOrder, Entry, Get, GetSmall, Holder
from framework.store.blobs import BATCH_BYTES
from framework.store.client import Store
from framework.store.copier import Copier
from framework.store.directory import BlobDirectory
from tests.framework.store.test_blobs import framed
from tests.support.store import flip_a_byte, noise


class Workers:
    """A Link to the workers a and b, which notes each request. The copies are made by c."""

    def __init__(self, folder):
        self.folders = {name: folder / name for name in "abc"}
        self.holders = {name: Holder(name, name, name, str(path)) for name, path in self.folders.items()}
        self.requests, self.down = [], set()
        for path in self.folders.values():
            path.mkdir()

    def ask(self, address, request):
        self.requests.append((address, type(request)))
        if address in self.down:
            raise Absent("it does not answer")
        return BlobDirectory(self.holders[address].folder).answer(request)

    def hold(self, contents):
        """Puts each on a and b. Returns the file that a good copy of each blob is."""
        blobs = {f"up-{number:x}": content for number, content in enumerate(contents)}
        for blob, content in blobs.items():
            for name in "ab":
                (self.folders[name] / blob).write_bytes(framed(content, blob))
        return {blob: framed(content, blob) for blob, content in blobs.items()}

    def copy(self, blobs):
        """Returns the files that c has afterwards."""
        orders = [CopyOrder(Entry(blob), (self.holders["a"], self.holders["b"])) for blob in blobs]
        Copier(Store(self, here="c"), self.holders["c"], threading.Event(), pytest.fail).run(orders)
        return {path.name: path.read_bytes() for path in self.folders["c"].iterdir()}


@pytest.fixture
def workers(tmp_path):
    return Workers(tmp_path)


def test_many_small_files_take_one_request(workers):
    blobs = workers.hold([noise(size_bytes) for size_bytes in range(50)])
    assert workers.copy(blobs) == blobs
    assert workers.requests == [("a", GetSmall)]


def test_no_reply_grows_much_beyond_a_batch_and_a_large_file_goes_in_pieces(workers):
    blobs = workers.hold([noise(BATCH_BYTES + 1), *[noise(BATCH_BYTES // 2)] * 3])
    assert workers.copy(blobs) == blobs
    assert workers.requests == [("a", GetSmall)] * 2 + [("a", Get)] * 2


def test_a_damaged_or_missing_copy_is_taken_from_the_other_holder(workers):
    blobs = workers.hold([b"damaged", b"missing", b"good"])
    flip_a_byte(workers.folders["a"] / "up-0", 1)
    (workers.folders["a"] / "up-1").unlink()
    assert workers.copy(blobs) == blobs
    assert (workers.folders["a"] / "up-0.damaged").exists()


def test_a_holder_that_does_not_answer_is_asked_once_and_the_next_gets_the_whole_batch(workers):
    blobs = workers.hold([b"1", b"2", b"3"])
    workers.down.add("a")
    assert workers.copy(blobs) == blobs
    assert workers.requests == [("a", GetSmall), ("b", GetSmall)]
