"""Tells the steps whose map tasks take next to no time on a small file, so that dividing it cannot pay.

For any other step a small file is divided among all the slots, since a mapper may spend minutes on one line.
"""

from mapreduce.analysis.quickness import is_quick
from mapreduce.config import Code, Mapper, MapReduce, Reducer, as_code
from mapreduce.formats.base.reader import Reader
from mapreduce.formats.lines import Lines

SMALL_FILE_BYTES = 1 << 19  # A quick step maps so much in less time than further tasks would cost.

_OTHER_METHODS = ("setup_process", "setup", "parse", "groupby", "teardown", "map_batch", "map_table")


def is_quick_step(config: MapReduce, mapper: Mapper, reader: Reader) -> bool:
    """Return whether a step's map tasks only take lines apart, and send the pieces to the shuffle."""
    # Without a shuffle, a slow step may be fused into these tasks.
    if type(reader) is not Lines or not config.shuffles() or config.partitioner:
        return False
    if config.combiner:
        combiner = as_code(config.combiner, Reducer, "combiner")
        if not _is_quick_code(combiner, Reducer, "reduce"):
            return False
    return _is_quick_code(mapper, Mapper, "map")


def _is_quick_code(code: Code, base: type, method: str) -> bool:
    """Return whether a mapper or combiner has only this method, and that is quick."""
    for name in _OTHER_METHODS:
        if getattr(getattr(code, name, None), "__func__", None) is not getattr(base, name, None):
            return False
    return is_quick(getattr(code, method))
