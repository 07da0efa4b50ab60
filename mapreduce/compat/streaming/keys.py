"""Reads from a Streaming job's properties where its keys are, and how to sort and partition them."""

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
    """Names a part of a key as `sort -k` does.

    Fields and characters count from 1, and a `last_field` or `last_char` of 0 means up to the end.
    """

    first_field: int = 1
    first_char: int = 1
    last_field: int = 0
    last_char: int = 0
    numeric: bool = False
    reverse: bool = False


class Cut(NamedTuple):
    """Says where a line is cut into key and value.

    The key is the line's first `fields` fields. `joiner` takes the place of the separator after them.
    """

    separator: bytes = b"\t"
    fields: int = 1
    joiner: bytes = b"\t"

    def cutter(self) -> KeyCutter:
        """Return the compiled code that cuts lines in this way."""
        return KeyCutter(separator=self.separator, fields=self.fields, joiner=self.joiner)


@dataclass(frozen=True)
class KeyOrder:
    """Says which parts of a key sort it and choose its partition. With no parts, the whole key is used."""

    separator: bytes  # between the fields of a key
    sorted_by: tuple[KeyPart, ...]
    partitioned_by: tuple[KeyPart, ...]
    hashes_strings: bool  # KeyFieldBasedPartitioner with no fields hashes the key as a Java string.
    cut: Cut = Cut()  # noqa: RUF009 (it is a tuple)

    def codec(self) -> StreamingCodec:
        """Return the codec for lines whose keys `cut` finds."""
        return StreamingCodec(
            self.cut.cutter(), self.separator, self.sorted_by, self.partitioned_by, self.hashes_strings
        )


def output_cut(conf: JobConf, phase: str, joiner: bytes) -> Cut:
    """Return how to cut the lines that the command of a phase, "map" or "reduce", prints."""
    fields = conf.number(f"stream.num.{phase}.output.key.fields", 1, least=1)
    return Cut(conf.separator(f"stream.{phase}.output.field.separator"), fields, joiner)


def key_order(conf: JobConf) -> KeyOrder:
    """Return how a job sorts and partitions its keys.

    As in Hadoop, the options of a comparator or partitioner count only if the job uses that Java class.
    """
    sorted_by: tuple[KeyPart, ...] = ()
    partitioned_by: tuple[KeyPart, ...] = ()
    if comparator := conf.text("mapreduce.job.output.key.comparator.class"):
        if hadoop_class(comparator) != "KeyFieldBasedComparator":
            refuse(f"The comparator {comparator}", "KeyFieldBasedComparator is.")
        sorted_by = _key_parts(conf, "mapreduce.partition.keycomparator.options")
    partitioner = conf.text("mapreduce.job.partitioner.class", "HashPartitioner")
    by_fields = hadoop_class(partitioner) == "KeyFieldBasedPartitioner"
    # Hadoop's older property, which gives a number of leading fields, overrides the `-k` options.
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
    """Parse the property of this name, which is like `-k1,1 -k2,2nr`."""
    text = conf.text(name).strip()
    options = list(_KEY_OPTION.finditer(text))
    for_all = "".join(option["for_all"] or "" for option in options)
    parts = [_key_part(option, for_all) for option in options if option["first_field"]]
    is_all_parsed = "".join(option[0] for option in options) == text
    if not is_all_parsed or any(part.first_field == 0 or part.first_char == 0 for part in parts):
        raise JobFailed(f"{name} takes -n, -r and -k with fields from 1, like -k1,1 -k2,2nr, not {text!r}.")
    if for_all and not parts:
        parts.append(KeyPart(numeric="n" in for_all, reverse="r" in for_all))
    return tuple(parts)


def _key_part(option: re.Match[str], for_all: str) -> KeyPart:
    """Return the part that one `-k` names. It takes the flags `for_all` unless it has its own."""
    own_flags = option["flags"] + (option["more_flags"] or "")
    flags = own_flags or for_all
    return KeyPart(
        first_field=int(option["first_field"]),
        first_char=int(option["first_char"] or 1),
        last_field=int(option["last_field"] or 0),
        last_char=int(option["last_char"] or 0),
        numeric="n" in flags,
        reverse="r" in flags,
    )
