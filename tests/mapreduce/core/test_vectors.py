"""The core writes and reads the bytes that docs/reference/encoding.md shows, which are read from it."""

import io
import random
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from ipaddress import ip_network
from pathlib import PurePosixPath
from uuid import UUID

import pytest

from framework.blocks import FrameWriter, read_frames
from mapreduce.core import native
from mapreduce.core.forms import Kind
from tests.support.programs import ROOT

PAGE = (ROOT / "docs/reference/encoding.md").read_text(encoding="utf-8")


@dataclass(frozen=True)
class P:
    x: int


P.__module__ = "m"
TYPES = [P, date, datetime, time, timedelta, Decimal, Enum, Fraction, ip_network, PurePosixPath, UUID]
NAMES = {kind.__name__: kind for kind in TYPES}
NAMES["UTC"] = UTC
NAMES["Period"] = lambda *args: pytest.importorskip("pandas").Period(*args)


def vectors(header):
    table = PAGE[PAGE.index(header) :].split("\n\n")[0]
    return [[cell.strip(" `") for cell in row.split("|")[1:-1]] for row in table.splitlines()[2:]]


KEYS = [(source, bytes.fromhex(form)) for source, form, _ in vectors("| key | form |")]


@pytest.mark.parametrize(("source", "form"), KEYS, ids=[source for source, _ in KEYS])
def test_the_form_of_a_key(source, form):
    assert native.encode_key(eval(source, NAMES)) == form


def test_every_kind_of_key_has_a_vector():
    assert {form[0] for _, form in KEYS} >= {kind for kind in Kind if kind >= Kind.TUPLE}


@pytest.mark.parametrize(("source", "data"), [row[:2] for row in vectors("| value | bytes |")])
def test_the_bytes_of_a_value(source, data):
    value = eval(source, NAMES)
    assert native.encode_value(value) == bytes.fromhex(data)
    assert repr(native.decode_value(bytes.fromhex(data))) == repr(value)


@pytest.mark.parametrize(("source", "frame"), vectors("| pairs | frame |"))
def test_the_frame_of_some_pairs(source, frame):
    writer = native.Writer(1, 1 << 10)
    writer.add_pairs(eval(source))
    assert list(writer.take(everything=True)) == [(0, bytes.fromhex(frame))]
    assert repr(native.read_pairs(bytes.fromhex(frame))) == repr(eval(source))


@pytest.mark.parametrize(("source", "salt", "data"), vectors("| frames | salt |"))
def test_the_bytes_of_frames_on_disk(source, salt, data):
    file, stored = io.BytesIO(), bytes.fromhex(data)
    writer = FrameWriter(file, int(salt))
    for frame in eval(source):
        writer.write(frame)
    assert file.getvalue() == stored
    assert list(read_frames(io.BytesIO(stored), int(salt), len(stored))) == eval(source)


@pytest.mark.parametrize(("source", "digest", "partition"), vectors("| key | hash of its form |"))
def test_the_hash_and_partition_of_a_key(source, digest, partition):
    key, writer = eval(source), native.Writer(1000, 1 << 10)
    writer.add_pairs([(key, None)])
    assert native.hash_form(native.encode_key(key)) == int(digest, 16)
    assert [number for number, _ in writer.take(everything=True)] == [int(partition)]


def test_the_hash_is_the_documented_function_at_every_length():
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], documented := {})
    for size in range(70):
        key = random.Random(size).randbytes(size)
        assert native.hash_form(key) == documented["hash_form"](key)
        assert native.partition_of(key, 7) == documented["partition"](native.encode_key(key), 7)
