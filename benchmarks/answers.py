"""Reduces an output to something small that can be compared, however it is cut into files."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple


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
