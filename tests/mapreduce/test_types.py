import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar, get_type_hints

import pytest

import mapreduce
from mapreduce import BatchMapper, Items, Mapper, Reducer, TableMapper
from tests.support.jobs import run

PROGRAM = """
from collections.abc import Iterator, Sequence
from pathlib import Path

from mapreduce import BatchMapper, Items, Mapper, MapReduce, Reducer, TableMapper, read_text
from mapreduce.reducers import Sum, Top

class Bare(Mapper):
    def map(self, key: int, value: str) -> list[tuple[str, int]]: return []
class BareReducer(Reducer):
    def reduce(self, key: str, values: Sequence[int]) -> int: return 0
class BareBatch(BatchMapper):
    def map_batch(self, keys: list[int], values: list[str]) -> None: ...
class BareTable(TableMapper):
    def map_table(self, table: bytes) -> str: return ""
class Words(Mapper[int, str, str, int]):
    def map(self, key: int, value: str) -> Iterator[tuple[str, int]]: yield value, 1
class InputOnly(Mapper[int, str]):
    def map(self, key: int, value: str) -> list[tuple[None, bytes]]: return []
class Yields(Reducer[str, int]):
    def reduce(self, key: str, values: Sequence[int]) -> Iterator[tuple[int, str]]: yield 1, key

class WrongPairs(Mapper[int, str, str, int]):
    def map(self, key: int, value: str) -> list[tuple[str, str]]: return []  # fails
class WrongResult(Reducer[str, int, int]):
    def reduce(self, key: str, values: Sequence[int]) -> float: return 0.5  # fails
class WrongBatch(BatchMapper[int, str]):
    def map_batch(self, keys: list[int], values: list[bytes]) -> None: ...  # fails
class WrongTable(TableMapper[bytes, bytes]):
    def map_table(self, table: bytes) -> str: return ""  # fails

step = MapReduce("in", Words(), Sum())
MapReduce(step, BareBatch(), Top(3, by=len))
MapReduce(Items([1]), BareTable(), Yields())
MapReduce(["a", Path("b")], lambda key, value: None)
MapReduce(Path().glob("*"))
MapReduce({"a": Words(), step: Bare(), "b": None}, reducer=BareReducer())
MapReduce(42, Words())  # fails
MapReduce([1, 2], Words())  # fails
MapReduce("in", Sum())  # fails

lengths: list[int] = read_text("in").flat_map(str.split).map(len).filter(bool).sort().take(3)
counted: int = read_text("in").count_values().take(1)[0].count
read_text("in").map(len).map(str.upper)  # fails
read_text("in").map(len, memory=[])  # fails
"""


def test_mypy_passes_bare_and_typed_subclasses_and_finds_their_mistakes(work):
    pytest.importorskip("mypy")
    (work / "job.py").write_text(PROGRAM)
    # Only what a user's types rest on is read, as the whole package would take many seconds.
    names = ("", ".config", ".counts", ".datasets.*", ".generics", ".reducers")
    followed = ",".join(f"mapreduce{name}" for name in names)
    (work / "mypy.ini").write_text(f"[mypy]\nfollow_imports=skip\n[mypy-{followed}]\nfollow_imports=silent\n")
    environment = os.environ | {"MYPYPATH": str(Path(mapreduce.__file__).parent.parent)}
    command = [sys.executable, "-m", "mypy", "--strict", "job.py"]
    printed = subprocess.run(command, env=environment, capture_output=True, text=True, check=False).stdout
    failed = {int(line.split(":")[1]) for line in printed.splitlines() if ": error:" in line}
    assert failed == {n for n, line in enumerate(PROGRAM.split("\n"), 1) if line.endswith("# fails")}, printed


def test_typed_subclasses_run_and_may_have_parameters_of_their_own():
    T = TypeVar("T")

    @dataclass
    class Tagged(Generic[T], Mapper):
        tag: T

        def map(self, key, value):
            return [(self.tag, value)]

    class Longest(Reducer[str, T], Generic[T]):
        def reduce(self, key, values):
            return max(values, key=len)

    result = run(Items(["a", "bb"]), Tagged[str]("t"), Longest[str](), cluster="local")
    assert list(result) == [("t", "bb")]
    for kind in Mapper, BatchMapper, TableMapper:

        class Typed(kind[int, str]):
            pass

        assert Typed.__bases__ == (kind,)
    assert list(get_type_hints(Mapper.map)) == ["key", "value", "return"]
