"""Reduces an output to something small that can be compared, however it is cut into files."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

Statistics = dict[bytes, dict[str, float]]

_UNESCAPED = {b"\\": b"\\", b"t": b"\t"}


class Digest(NamedTuple):
    """An output's number of records or bytes, and a checksum of them."""

    size: int
    checksum: int


def lines(output: Path) -> Iterator[bytes]:
    """Yield the lines of a file, or of all the parts in a folder."""
    for path in sorted(output.glob("part-*")) if output.is_dir() else [output]:
        with path.open("rb") as file:
            yield from file


def pairs(output: Path) -> Digest:
    """Digest `key<TAB>value` lines, in any order."""
    return _in_any_order(map(_pair, lines(output)))


def escaped_pairs(output: Path) -> Digest:
    """Digest pairs from our own writer, which doubles a backslash."""
    return _in_any_order(_pair(line.replace(b"\\\\", b"\\")) for line in lines(output))


def counts(output: Path) -> Digest:
    """Digest `word<TAB>count` lines, in any order, where a word may have tabs of its own."""
    return _in_any_order((line,) for line in lines(output))


def escaped_counts(output: Path) -> Digest:
    """Digest such lines from our own writer, which escapes a tab and a backslash."""
    unescaped = (re.sub(rb"\\(.)", lambda match: _UNESCAPED[match[1]], line) for line in lines(output))
    return _in_any_order((line,) for line in unescaped)


def documents(output: Path) -> Digest:
    """Digest JSON Lines in any order, however their fields are ordered and their text is escaped."""
    found = (line for path in output.glob("*.json*") for line in lines(path))
    return _in_any_order((msgspec.json.encode(msgspec.json.decode(line), order="sorted"),) for line in found)


def statistics(output: Path) -> Statistics:
    """Read lines that have a key, a tab and a JSON object of numbers."""
    return {key: json.loads(numbers) for key, numbers in (line.split(b"\t") for line in lines(output))}


def statistics_agree(expected: Statistics, found: Statistics) -> bool:
    """Return whether the numbers agree but for their last digits, which depend on the order of adding."""
    return expected.keys() == found.keys() and all(
        math.isclose(number, found[key][name], abs_tol=1e-9)
        for key, numbers in expected.items()
        for name, number in numbers.items()
    )


def many_pairs(output: Path) -> Digest:
    """Digest pairs of a string and an integer with DuckDB, for outputs that Python reads too slowly."""
    import duckdb

    layout = "delim='\t', header=false, columns={k: VARCHAR, v: BIGINT}, auto_detect=false"
    table = f"read_csv('{output}/part-*', {layout})"
    with duckdb.connect() as connection:
        return Digest(
            *connection.sql(f"SELECT count(*), sum(hash(k || ' ' || v)) FROM {table}").fetchall()[0]
        )


def fields(output: Path) -> Digest:
    """Digest lines in any order and with any padding, as from `uniq -c`."""
    return _in_any_order(tuple(line.split()) for line in lines(output))


def exact_bytes(output: Path) -> Digest:
    """Digest a file whose every byte matters."""
    with output.open("rb") as file:
        return Digest(output.stat().st_size, int.from_bytes(hashlib.file_digest(file, "sha1").digest()))


def _pair(line: bytes) -> tuple[bytes, bytes]:
    # We write a tuple as JSON, and the peers as Python prints it.
    key, _, value = line.partition(b"\t")
    return key, value.translate(None, b"[]()'\" \n")


def _in_any_order(records: Iterable[tuple[bytes, ...]]) -> Digest:
    count = checksum = 0
    for record in records:
        count += 1
        # A tuple's own hash is too nearly linear for a sum to notice two swapped values.
        checksum += hash(b"\t".join(record))
    return Digest(count, checksum)
