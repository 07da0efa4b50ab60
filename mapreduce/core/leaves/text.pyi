from collections.abc import Callable
from typing import Any

from mapreduce.core.native import Pairs

def text_lines(
    pairs: Pairs, to_json_lines: Callable[[list[Any]], bytes], encode_other: Callable[[int, bool], bytes]
) -> bytes: ...
def is_json(value: object) -> bool: ...
def count_line_feeds(text: str | bytes) -> int: ...
