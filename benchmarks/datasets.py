"""Seeded inputs. Each function returns a folder, which is made once and then found in the cache."""

import hashlib
import json
import shutil
import string
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.workload import Bench

Column = NDArray[Any]
Rows = Callable[[Generator, int], bytes]

FILES = 4
CHUNK_ROWS = 100_000
VOCABULARY = 65_000
WORDS_A_LINE = 12
LETTERS = np.frombuffer(string.ascii_lowercase.encode(), np.uint8)
SALES_FIELDS = ("order", "day", "customer", "product", "quantity", "cents", "note")
STATIONS = 413
SHARDS = 16
LANGUAGES = {"en": 0.7, "de": 0.1, "fr": 0.1, "es": 0.1}


def text(bench: Bench, size_bytes: int, files: int = FILES) -> Path:
    """Lines of Zipf-distributed words, or of the user's own text, in files of about equal size."""
    real = _real_text(bench.text) if bench.text else b""

    def fill(folder: Path, rng: Generator) -> None:
        pending = b""
        start = 0
        for number in range(files):
            wanted = max(1, size_bytes // files)
            with (folder / f"{number:05}.txt").open("wb") as file:
                while wanted > 0:
                    if start == len(pending):
                        pending, start = real or _zipf_lines(rng, bench.seed), 0
                    end = pending.find(b"\n", start + wanted - 1) + 1 or len(pending)
                    wanted -= file.write(pending[start:end])
                    start = end

    origin = hashlib.sha1(real).hexdigest()[:8] if real else "zipf"
    return cached(bench, f"text-{origin}-{size_bytes}-{files}", fill)


def events(bench: Bench, count: int) -> Path:
    """`user second page`, in no order, with five events a user on average."""

    def rows(rng: Generator, n: int) -> bytes:
        user, second = rng.integers(max(1, count // 5), size=n), rng.integers(6 * 3600, size=n)
        return join(b"u", user, b" ", 1_700_000_000 + second, b" /page/", rng.integers(500, size=n), b"\n")

    return cached(bench, f"events-{count}", lambda folder, rng: _write(folder, ".log", rng, rows, count))


def readings(bench: Bench, count: int) -> Path:
    """`day sensor level`, in no order, over ten years, with fifty readings a sensor on average."""

    def rows(rng: Generator, n: int) -> bytes:
        day = np.datetime64("2015-01-01") + rng.integers(3650, size=n)
        sensor, level = rng.integers(max(1, count // 50), size=n), rng.integers(1000, size=n)
        return join(day, b" s", sensor, b" ", level, b"\n")

    return cached(bench, f"readings-{count}", lambda folder, rng: _write(folder, ".txt", rng, rows, count))


def temperatures(bench: Bench, count: int) -> Path:
    """`station;12.3`, spread around each station's own mean, as in the One Billion Row Challenge."""

    def fill(folder: Path, rng: Generator) -> None:
        names = _station_names(rng)
        mean_tenths = rng.normal(180, 80, size=STATIONS)
        as_text = np.array([b"%.1f" % (tenths / 10) for tenths in range(-999, 1000)])

        def rows(rng: Generator, n: int) -> bytes:
            station = rng.integers(STATIONS, size=n)
            tenths = rng.normal(mean_tenths[station], 100).round().clip(-999, 999).astype(int)
            return join(names[station], b";", as_text[tenths + 999], b"\n")

        _write(folder, ".txt", rng, rows, count)

    return cached(bench, f"temperatures-{count}", fill)


def _station_names(rng: Generator) -> Column:
    """Return distinct names of about eight letters. A tenth have two words, and a twentieth are not ASCII."""
    names: dict[bytes, None] = {}
    while len(names) < STATIONS:
        word_count = 2 if rng.random() < 0.1 else 1
        name = " ".join(
            "".join(rng.choice(list(string.ascii_lowercase), rng.integers(4, 11))) for _ in range(word_count)
        )
        if rng.random() < 0.05:
            name = name[:2] + rng.choice(list("éãüøș")) + name[3:]
        names[name.title().encode()] = None
    return np.array(list(names))


def web_pages(bench: Bench, size_bytes: int) -> Path:
    """Documents of about 2 kB as JSON Lines. Their text has quotes and line ends, and half is not ASCII."""

    def fill(folder: Path, rng: Generator) -> None:
        words = _prose(rng, bench.seed)
        for shard in range(SHARDS):
            # Most tools write UTF-8 as it is, but Python's json escapes it.
            encode = json.JSONEncoder(ensure_ascii=shard % 4 == 0).encode
            with (folder / f"{shard:05}.jsonl").open("wb") as file:
                while file.tell() < size_bytes / SHARDS:
                    page = _web_page(rng, f"doc-{shard:02}-{file.tell():09}", words)
                    file.write(encode(page).encode() + b"\n")

    return cached(bench, f"web-pages-{size_bytes}", fill)


def _prose(rng: Generator, seed: int) -> list[str]:
    """Return a long run of words, each with the space or line end that follows it."""
    shares = {"{}. ": 0.05, "{}.\n\n": 0.015, '"{}" ': 0.005, "{}’s ": 0.002, "é{} ": 0.001, "{}🙂 ": 0.0001}
    shares["{} "] = 1 - sum(shares.values())
    words = _zipf_lines(rng, seed).decode().split()
    forms = rng.choice(list(shares), size=len(words), p=list(shares.values())).tolist()
    return [form.format(word) for form, word in zip(forms, words, strict=True)]


def _web_page(rng: Generator, name: str, words: list[str]) -> dict[str, Any]:
    start, length = rng.integers(len(words)), 1 + int(rng.lognormal(5.5, 0.9))
    return {
        "id": name,
        "url": f"https://site{rng.integers(50_000)}.example/articles/{rng.integers(10**6)}",
        "language": rng.choice(list(LANGUAGES), p=list(LANGUAGES.values())),
        "year": int(rng.integers(2013, 2026)),
        "text": "".join(words[start : start + length]).rstrip(),
    }


def records(bench: Bench, count: int) -> Path:
    """One file of 100-byte lines: a key too long to repeat by chance, a space, and a payload."""

    def rows(rng: Generator, n: int) -> bytes:
        table = rng.integers(ord("a"), ord("z") + 1, size=(n, 100), dtype=np.uint8)
        table[:, 16], table[:, -1] = ord(" "), ord("\n")
        return table.tobytes()

    return cached(bench, f"records-{count}", lambda folder, rng: _write(folder, ".txt", rng, rows, count, 1))


def base64_records(bench: Bench, count: int) -> Path:
    """One file of 100-byte lines in the base64 alphabet: a key of 10 characters, a space, and a payload."""
    alphabet = np.frombuffer(f"{string.ascii_letters}{string.digits}+/".encode(), np.uint8)

    def rows(rng: Generator, n: int) -> bytes:
        table = rng.choice(alphabet, size=(n, 100))
        table[:, 10], table[:, -1] = ord(" "), ord("\n")
        return table.tobytes()

    return cached(bench, f"base64-{count}", lambda folder, rng: _write(folder, ".txt", rng, rows, count, 1))


def numbered_records(bench: Bench, count: int) -> Path:
    """One file of lines of about 100 bytes: a number below a billion, a space, and a payload."""

    def rows(rng: Generator, n: int) -> bytes:
        payloads = rng.integers(ord("a"), ord("z") + 1, size=(n, 89), dtype=np.uint8).view("S89").ravel()
        return b"".join(b"%d %b\n" % row for row in zip(rng.integers(10**9, size=n), payloads, strict=True))

    return cached(bench, f"numbered-{count}", lambda folder, rng: _write(folder, ".txt", rng, rows, count, 1))


def sales(bench: Bench, size_bytes: int, suffix: str) -> Path:
    """A table of `SALES_FIELDS` as ".csv" or ".jsonl". The note is quoted and has a comma in it."""
    csv = suffix == ".csv"
    header = ",".join(SALES_FIELDS).encode() + b"\n" if csv else b""
    layout = (
        b'%,2024-03-%,c%,p%,%,%,"% %, %"\n'
        if csv
        else b'{"order": %, "day": "2024-03-%", "customer": "c%", "product": "p%", '
        b'"quantity": %, "cents": %, "note": "% %, %"}\n'
    )

    def rows(rng: Generator, n: int) -> bytes:
        ranges = [(10**8, 10**9), (10, 32), (0, 200_000), (0, 5_000), (1, 10), (100, 50_000)]
        columns = [rng.integers(low, high, size=n) for low, high in ranges]
        columns += list(rng.choice(_vocabulary(bench.seed), size=(3, n)))
        *pieces, end = layout.split(b"%")
        return join(*(part for pair in zip(pieces, columns, strict=True) for part in pair), end)

    def fill(folder: Path, rng: Generator) -> None:
        count = size_bytes * 10_000 // len(rows(rng, 10_000))
        _write(folder, suffix, rng, rows, count, header=header)

    return cached(bench, f"sales-{suffix[1:]}-{size_bytes}", fill)


def large_sales(bench: Bench, size_bytes: int, suffix: str) -> Path:
    """As `sales`, but made by DuckDB, which is quick. A ".parquet" has the rows of so large a ".csv"."""
    words = f"(SELECT {[word.decode() for word in _vocabulary(bench.seed)[-5000:]]} AS words)"
    word = [f"words[1 + {_drawn(bench, f'word{number}', 5000)}]" for number in range(3)]
    columns = f"""
        100000000 + {_drawn(bench, "order", 900_000_000)} AS "order",
        '2024-03-' || 10 + {_drawn(bench, "day", 22)} AS day,
        'c' || {_drawn(bench, "customer", 200_000)} AS customer,
        'p' || {_drawn(bench, "product", 5000)} AS product,
        1 + {_drawn(bench, "quantity", 9)} AS quantity,
        100 + {_drawn(bench, "cents", 49_900)} AS cents,
        {word[0]} || ' ' || {word[1]} || ', ' || {word[2]} AS note
    """
    rows = size_bytes // (137 if suffix == ".jsonl" else 68)
    return _by_duckdb(bench, f"large-sales-{suffix[1:]}-{size_bytes}", columns, words, rows, suffix)


def wide_sales(bench: Bench, rows: int) -> Path:
    """A Parquet table of 24 columns: product, quantity, cents, and seven each of ints, floats and strings."""
    columns = [
        f"'p' || {_drawn(bench, 'product', 5000)} AS product",
        f"1 + {_drawn(bench, 'quantity', 9)} AS quantity",
        f"100 + {_drawn(bench, 'cents', 49_900)} AS cents",
    ]
    for number in range(7):
        columns += [
            f"{_drawn(bench, f'count{number}', 100_000)} AS count{number}",
            f"{_drawn(bench, f'rate{number}', 10_000)} / 100 AS rate{number}",
            f"'label-' || {_drawn(bench, f'label{number}', 1000)} AS label{number}",
        ]
    return _by_duckdb(bench, f"wide-sales-{rows}", ", ".join(columns), "(SELECT 1)", rows, ".parquet")


def many_products(bench: Bench, products: int) -> Path:
    """A CSV table in which each product is sold twice, far apart and in no order."""
    columns = f"""
        'p' || hash(range % {products}) % 1000 || '-' || range % {products} AS product,
        1 + {_drawn(bench, "quantity", 9)} AS quantity,
        100 + {_drawn(bench, "cents", 49_900)} AS cents
    """
    return _by_duckdb(bench, f"products-{products}", columns, "(SELECT 1)", 2 * products, ".csv")


def _drawn(bench: Bench, name: str, limit: int) -> str:
    """Return the SQL for a seeded random number below `limit`, which differs for each `name`."""
    salt = int.from_bytes(hashlib.sha1(f"{name}{bench.seed}".encode()).digest()[:7])
    return f"(hash(range + {salt}) % {limit})::BIGINT"


def _by_duckdb(bench: Bench, name: str, columns: str, beside: str, rows: int, suffix: str) -> Path:
    def fill(folder: Path, _: Generator) -> None:
        import duckdb

        def write(number: int) -> None:
            query = f"SELECT {columns} FROM range({number * each}, {(number + 1) * each}), {beside}"
            with duckdb.connect(config={"threads": 1}) as connection:
                connection.execute("SET enable_progress_bar = false")
                connection.execute(f"COPY ({query}) TO '{folder}/{number:05}{suffix}' (FORMAT {form})")

        each, form = max(1, rows // FILES), "json" if suffix == ".jsonl" else suffix[1:]
        with ThreadPoolExecutor(FILES) as pool:
            list(pool.map(write, range(FILES)))

    return cached(bench, name, fill)


def shop(bench: Bench, orders: int, customers: int) -> Path:
    """CSV tables in `orders/` and `customers/`. Every order has its customer."""

    def order_rows(rng: Generator, n: int) -> bytes:
        order, customer, cents = (rng.integers(high, size=n) for high in (10**9, customers, 50_000))
        return join(order, b",c", customer, b",", cents, b"\n")

    def fill(folder: Path, rng: Generator) -> None:
        _write(folder / "orders", ".csv", rng, order_rows, orders, header=b"order,customer,cents\n")
        names = rng.choice(_vocabulary(bench.seed), size=customers)
        table = join(b"c", rng.permutation(customers), b",", names, b"\n")
        (folder / "customers").mkdir()
        (folder / "customers" / "00000.csv").write_bytes(b"customer,name\n" + table)

    return cached(bench, f"shop-{orders}-{customers}", fill)


def cached(bench: Bench, name: str, fill: Callable[[Path, Generator], None]) -> Path:
    """Return the folder of this name, after having `fill` make it if it is missing.

    It is published by rename, so that an interrupted run leaves no half input behind.
    """
    folder = bench.cache / f"{name}-seed{bench.seed}"
    if not folder.exists():
        bench.cache.mkdir(parents=True, exist_ok=True)
        builder = Path(tempfile.mkdtemp(prefix="builder-", dir=bench.cache))
        try:
            fill(builder, np.random.default_rng(bench.seed))
            if not folder.exists():
                builder.rename(folder)
        finally:
            shutil.rmtree(builder, ignore_errors=True)
    return folder


def join(*parts: Column | bytes) -> bytes:
    """Lays columns and constants side by side. Dropping NumPy's padding spares a loop over the rows."""
    count = next(len(part) for part in parts if not isinstance(part, bytes))
    columns = [np.full(count, part) if isinstance(part, bytes) else part.astype("S") for part in parts]
    table = np.hstack([column.view(np.uint8).reshape(count, -1) for column in columns])
    return bytes(table[table != 0].data)


def _write(
    folder: Path, suffix: str, rng: Generator, rows: Rows, count: int, files: int = FILES, header: bytes = b""
) -> None:
    folder.mkdir(exist_ok=True)
    for number in range(files):
        with (folder / f"{number:05}{suffix}").open("wb") as file:
            file.write(header)
            file.writelines(rows(rng, n) for n in _chunks(max(1, count // files)))


def _chunks(count: int) -> Iterable[int]:
    return (min(CHUNK_ROWS, count - start) for start in range(0, count, CHUNK_ROWS))


@cache
def _vocabulary(seed: int) -> Column:
    """Distinct words, the common ones shortest, as in English."""
    rng = np.random.default_rng(seed)
    words: dict[bytes, None] = {}
    while len(words) < VOCABULARY:
        length = 2 + int(0.5 * np.log(len(words) + 1))
        words[LETTERS[rng.integers(len(LETTERS), size=length)].tobytes()] = None
    return np.array(list(words))


def _zipf_lines(rng: Generator, seed: int) -> bytes:
    weights = 1 / np.arange(1, VOCABULARY + 1)
    count = CHUNK_ROWS * WORDS_A_LINE
    words = rng.choice(_vocabulary(seed), size=count, p=weights / weights.sum())
    gaps = np.where(rng.random(count) < 1 / WORDS_A_LINE, b"\n", b" ")
    gaps[-1] = b"\n"
    return join(words, gaps)


@cache
def _real_text(folder: Path) -> bytes:
    """Return a folder's text as clean UTF-8 with plain line ends, which all contenders read alike."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and path.name[0] != ".")
    lines = [line for path in paths for line in path.read_text("utf-8-sig", "replace").splitlines()]
    if not lines:
        raise SystemExit(f"--text: there is no text in {folder}")
    return ("\n".join(lines) + "\n").replace("\0", " ").replace("\ufeff", "").encode()
