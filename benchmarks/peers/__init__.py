"""Each job as the users of another tool would write it, and the `run_*` programs that time them.

A job module has some of `spark(context, source)`, which returns an RDD of pairs, `bag(source)`, which
returns a Bag of them, `loop(source)`, which returns an iterable of them, and `floor(source)`, in seconds.
`pool(source, output, cores)` writes its pairs to parts in the output folder. `daft`, `datatrove` and
`datasets` take the same arguments.
"""

import importlib
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

# Small enough to spread a lone file over the cores, large enough that Dask's scheduler costs nothing.
BAG_BLOCK = "32MiB"


def load(job: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{job}")


def read_lines(source: str) -> Iterator[str]:
    for path in sorted(Path(source).iterdir()):
        with path.open(encoding="utf-8") as file:
            yield from file


def as_line(pair: tuple[Any, Any]) -> str:
    return f"{pair[0]}\t{pair[1]}"


def serve(run: Callable[[str], object]) -> None:
    """Runs the job for each output named on stdin, and answers with its time."""
    for line in sys.stdin:
        started = time.perf_counter()
        run(line.rstrip("\n"))
        print(time.perf_counter() - started, flush=True)
