"""Where the keys are in a job's lines, and how they are sorted and partitioned."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from mapreduce.compat.streaming.jobconf import JobConf, hadoop_class, refuse
from mapreduce.core.leaves.streaming import KeyCutter, StreamingCodec
from mapreduce.errors import JobFailed

_NUMBER = "[0-9]{1,9}"
_KEY_OPTION = re.compile(
    rf"\s*(?:-(?P<for_all>[nr]+)|-k\s*(?P<first_field>{_NUMBER})(?:\.(?P<first_char>{_NUMBER}))?(?P<flags>[nr]*)"
    rf"(?:,(?P<last_field>{_NUMBER})(?:\.(?P<last_char>{_NUMBER}))?(?P<more_flags>[nr]*))?)(?:\s+|$)"
)


class KeyPart(NamedTuple):
    """As `sort -k` names it. Fields and characters count from 1, and a last of 0 is the end."""

    first_field: int = 1
    first_char: int = 1
    last_field: int = 0
    last_char: int = 0
    numeric: bool = False
    reverse: bool = False


class Cut(NamedTuple):
    """The key is the line's first so many fields. `joiner` takes the place of the separator after them."""

    separator: bytes = b"\t"
    fields: int = 1
    joiner: bytes = b"\t"

    def cutter(self) -> KeyCutter:
        return KeyCutter(*self)


@dataclass(frozen=True)
class KeyOrder:
    separator: bytes  # between the fields of a key
    sorted_by: tuple[KeyPart, ...]
    partitioned_by: tuple[KeyPart, ...]
    hashes_strings: bool  # KeyFieldBasedPartitioner with no fields hashes the key as a Java string.

    def codec(self, cut: Cut) -> StreamingCodec:
        return StreamingCodec(
            cut.cutter(), self.separator, self.sorted_by, self.partitioned_by, self.hashes_strings
        )


def output_cut(conf: JobConf, phase: str, joiner: bytes) -> Cut:
    fields = conf.number(f"stream.num.{phase}.output.key.fields", 1, least=1)
    return Cut(conf.separator(f"stream.{phase}.output.field.separator"), fields, joiner)


def key_order(conf: JobConf) -> KeyOrder:
    """As in Hadoop, the options of a class count only if the job uses that class."""
    sorted_by: tuple[KeyPart, ...] = ()
    partitioned_by: tuple[KeyPart, ...] = ()
    if comparator := conf.text("mapreduce.job.output.key.comparator.class"):
        if hadoop_class(comparator) != "KeyFieldBasedComparator":
            refuse(f"The comparator {comparator}", "KeyFieldBasedComparator is.")
        sorted_by = _key_parts(conf, "mapreduce.partition.keycomparator.options")
    partitioner = conf.text("mapreduce.job.partitioner.class", "HashPartitioner")
    by_fields = hadoop_class(partitioner) == "KeyFieldBasedPartitioner"
    if by_fields and conf.text("num.key.fields.for.partition"):
        if fields := conf.number("num.key.fields.for.partition", 0):
            partitioned_by = (KeyPart(last_field=fields),)
    elif by_fields:
        partitioned_by = _key_parts(conf, "mapreduce.partition.keypartitioner.options")
    elif hadoop_class(partitioner) != "HashPartitioner":
        refuse(f"-partitioner {partitioner}", "KeyFieldBasedPartitioner is.")
    separator = conf.separator("mapreduce.map.output.key.field.separator")
    return KeyOrder(separator, sorted_by, partitioned_by, hashes_strings=by_fields and not partitioned_by)


def _key_parts(conf: JobConf, name: str) -> tuple[KeyPart, ...]:
    text = conf.text(name).strip()
    options = list(_KEY_OPTION.finditer(text))
    for_all, parts = "".join(option["for_all"] or "" for option in options), []
    for option in options:
        if option["first_field"]:
            flags = option["flags"] + (option["more_flags"] or "") or for_all
            first = int(option["first_field"]), int(option["first_char"] or 1)
            last = int(option["last_field"] or 0), int(option["last_char"] or 0)
            parts.append(KeyPart(*first, *last, "n" in flags, "r" in flags))
    if "".join(option[0] for option in options) != text or any(0 in part[:2] for part in parts):
        raise JobFailed(f"{name} takes -n, -r and -k with fields from 1, like -k1,1 -k2,2nr, not {text!r}.")
    if for_all and not parts:
        parts.append(KeyPart(numeric="n" in for_all, reverse="r" in for_all))
    return tuple(parts)
