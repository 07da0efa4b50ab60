"""What the `multiprocessing.Pool` programs share: workers read their own input and write their own parts."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from multiprocessing import Pool
from pathlib import Path
from typing import Any

SPLITS_A_CORE = 2
CHUNK_BYTES = 1 << 16  # What is made from one chunk stays in the processor's cache.

Split = tuple[Path, int, int]


def splits(source: str, cores: int) -> list[Split]:
    """Ranges of whole lines, of about equal size."""
    sizes = {path: path.stat().st_size for path in sorted(Path(source).iterdir())}
    split_bytes = sum(sizes.values()) // (cores * SPLITS_A_CORE) + 1
    found = []
    for path, size_bytes in sizes.items():
        with path.open("rb") as file:
            while (start := file.tell()) < size_bytes:
                file.seek(min(start + split_bytes, size_bytes))
                file.readline()
                found.append((path, start, file.tell()))
    return found


def chunks(split: Split) -> Iterator[str]:
    """Yield a split's text in pieces of whole lines."""
    path, start, end = split
    with path.open("rb") as file:
        file.seek(start)
        while (left := end - file.tell()) > 0:
            yield (file.read(min(left, CHUNK_BYTES) - 1) + file.readline()).decode()


def lines(split: Split) -> Iterator[str]:
    return chain.from_iterable(map(str.splitlines, chunks(split)))


def write_part(output: Path, number: int, pairs: Iterable[tuple[Any, Any]]) -> None:
    with open(output / f"part-{number:05}", "w", encoding="utf-8") as file:
        file.writelines(f"{key}\t{value}\n" for key, value in pairs)


def add_up(subtotals: Callable[[Split], dict[str, int]], source: str, output: Path, cores: int) -> None:
    totals: Counter[str] = Counter()
    with Pool(cores) as workers:
        for subtotal in workers.imap_unordered(subtotals, splits(source, cores)):
            totals.update(subtotal)
    write_part(output, 0, totals.items())
