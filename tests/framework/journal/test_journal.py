import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh3_64_digest

from framework.errors import ClusterError
from framework.journal.database import FILE_NAME, FORMAT_VERSION, JournalFile
from framework.journal.records import HISTORY_JOBS, Ended, Journal, Record, ended_record, plan_record
from framework.plan import Plan
from framework.views import JobView
from tests.support.store import flip_a_byte

small = st.integers(0, 2)
records = st.lists(st.builds(Record, st.sampled_from("abc"), st.tuples(small, small), st.binary(max_size=1)))


def running(job="job", generation=0):
    return plan_record(Plan(job, "name", (), generation=generation))


def ended(state, job="job", at=1.0):
    return Ended(JobView(job, "name", state, 0, at))


@given(records, records)
def test_two_journals_merge_to_the_same_in_either_order_and_again_changes_nothing(ours, theirs):
    one, other = Journal(ours), Journal(theirs)
    one.merge(theirs)
    other.merge(ours)
    assert one.records == other.records
    assert one.merge(theirs + ours) == []


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("weaker", "stronger"), [("running", "failed"), ("failed", "cancelled"), ("cancelled", "succeeded")]
)
def test_succeeded_beats_cancelled_beats_failed_beats_running(weaker, stronger, order):
    first = running(generation=9) if weaker == "running" else ended_record(ended(weaker))
    journal = Journal([first, ended_record(ended(stronger))][::order])
    assert journal.state("job") == journal.history["job"].state == stronger
    assert journal.plan("job") is None


def test_the_later_checkpoint_wins():
    assert Journal([running(generation=2), running(generation=1)]).plan("job").generation == 2


def test_the_history_is_bounded_and_a_job_that_left_it_never_comes_back():
    journal = Journal()
    for number in range(HISTORY_JOBS + 5):
        journal.merge(journal.ending(ended("succeeded", str(number), at=number)))
    assert set(journal.history) == set(map(str, range(5, HISTORY_JOBS + 5)))
    assert journal.merge([running("0"), ended_record(ended("succeeded", "0"))]) == []
    assert (journal.state("0"), journal.ended("0")) == ("succeeded", None)


def test_the_file_keeps_the_last_record_of_each_key(tmp_path):
    with closing(JournalFile(tmp_path)) as file:
        file.write([running(), running("other")])
        file.write([running(generation=1)])
    with closing(JournalFile(tmp_path)) as file:
        assert set(file.read()) == {running(generation=1), running("other")}


def test_a_journal_of_a_later_format_is_refused_and_left_as_it_is(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(ClusterError, match=f"format {FORMAT_VERSION + 1}.* up to {FORMAT_VERSION}"):
        JournalFile(tmp_path)
    assert (tmp_path / FILE_NAME).read_bytes() == before


def test_a_damaged_journal_is_named(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(b"not a database" * 100)
    with pytest.raises(ClusterError, match=f"Cannot read the journal .*{FILE_NAME}"):
        JournalFile(tmp_path)


RECORDS = [Record(f"store/log/term/{number}", (number, 1), b"value %d" % number) for number in range(3)]


def read(folder):
    with closing(JournalFile(folder)) as file:
        return file.read()


def test_a_flipped_bit_never_changes_what_is_read(tmp_path):
    with closing(JournalFile(tmp_path)) as file:
        file.write(RECORDS)
    whole, refused = (tmp_path / FILE_NAME).read_bytes(), 0
    in_use = [offset for offset, byte in enumerate(whole) if byte]
    for offset in in_use:
        flip_a_byte(tmp_path / FILE_NAME, offset)
        try:
            assert read(tmp_path) == RECORDS
        except ClusterError as error:
            assert FILE_NAME in str(error)
            refused += 1
        flip_a_byte(tmp_path / FILE_NAME, offset)
    assert refused > len(in_use) / 2
    assert read(tmp_path) == RECORDS


@pytest.mark.parametrize(
    "damage",
    ["DELETE FROM records WHERE major = 1", "INSERT OR REPLACE INTO records SELECT * FROM earlier.records"],
    ids=["vanished", "gone back"],
)
def test_a_record_that_has_vanished_or_gone_back_to_an_earlier_value_is_noticed(tmp_path, damage):
    with closing(JournalFile(tmp_path)) as file:
        file.write(RECORDS)
        shutil.copy(tmp_path / FILE_NAME, tmp_path / "earlier")
        file.write([Record(RECORDS[0].key, (9, 9), b"later")])
    with closing(sqlite3.connect(tmp_path / FILE_NAME, isolation_level=None)) as database:
        database.execute("ATTACH ? AS earlier", [str(tmp_path / "earlier")])
        database.execute(damage)
    with pytest.raises(ClusterError, match="records are missing or out of date"):
        read(tmp_path)


def test_the_checksum_of_a_record_is_part_of_the_format(tmp_path):
    with closing(JournalFile(tmp_path)) as file:
        file.write([Record("k", (1, 300), b"v")])
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        ((checksum,),) = database.execute("SELECT checksum FROM records")
    assert checksum.to_bytes(8, signed=True) == xxh3_64_digest(b"\x93\xa1k\x92\x01\xcd\x01\x2c\xc4\x01v")
