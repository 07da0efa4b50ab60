"""The steps of a join. tasks/joins/ says how they run."""

from typing import Any, Literal, NamedTuple, get_args

from mapreduce.core.primitives import Field, Fields, Getter, as_dict
from mapreduce.datasets.keys import Key, function_for
from mapreduce.datasets.sources import Source, then, united
from mapreduce.steps.operations import Indexing, Operation
from mapreduce.tasks.wrappers.base import Function, Label, nothing, same
from mapreduce.tasks.wrappers.records import Keying

How = Literal["inner", "left", "outer", "semi", "anti"]


class Side(NamedTuple):
    """One side of a join, with the function that gives its keys."""

    source: Source
    key: Function


def keys_of(
    on: Key[Any] | None, left_on: Key[Any] | None, right_on: Key[Any] | None
) -> tuple[Function, Function]:
    """Return the function for each side's keys, or raise if they are not given in one of the two ways."""
    given = [key is not None for key in (on, left_on, right_on)]
    if given not in ([True, False, False], [False, True, True]):
        raise TypeError("join() takes either on=, or both left_on= and right_on=")
    left, right = (_unwrapped(function_for(key if on is None else on)) for key in (left_on, right_on))
    if isinstance(left, Getter) and isinstance(right, Getter) and len(left.names) != len(right.names):
        raise ValueError(f"left_on={left_on!r} and right_on={right_on!r} must name equally many fields")
    return left, right


def _unwrapped(key: Function) -> Function:
    """Return a key of one field as that field, so that `("id",)` on one side matches `"id"` on the other."""
    return Field(*key.names) if isinstance(key, Fields) and len(key.names) == 1 else key


def joined(left: Side, right: Side, label: Label, how: How, suffix: str | None, **keywords: Any) -> Operation:
    """Return the step that gives a join's records."""
    from mapreduce.tasks.joins.probes import LEFT, RIGHT, Joining, Padding, Sifting

    if how not in get_args(How):
        advice = ". For a right join, swap the sides" if str(how) == "right" else ""
        raise ValueError(f"how must be one of {', '.join(get_args(How))}, not {how!r}{advice}")
    if not (suffix is None or (isinstance(suffix, str) and suffix)):
        raise ValueError(f'suffix must be text such as "_right", not {suffix!r}')

    def keyed(side: Side, as_value: Function, kind: type[Operation] = Operation) -> Operation:
        keying = Keying(label, side.key, as_value=as_value)
        return then(side.source, keying, kind, **keywords)

    if how in ("semi", "anti"):
        sides = {RIGHT: keyed(right, nothing, Indexing)}
        return Operation(
            keyed(left, same), Sifting(label, keeps_matched=how == "semi"), side=sides, **keywords
        )
    on, sides = _common_names(left.key, right.key), {RIGHT: keyed(right, as_dict, Indexing)}
    joining = Joining(label, on, suffix, keeps_unmatched=how != "inner")
    step = Operation(keyed(left, as_dict), joining, side=sides, **keywords)
    if how != "outer":
        return step
    both = sides | {LEFT: keyed(left, as_dict, Indexing)}
    return united(
        label, [step, Operation(keyed(right, as_dict), Padding(label, on, suffix), side=both, **keywords)]
    )


def _common_names(left: Function, right: Function) -> tuple[Any, ...]:
    """Return the fields that are matched with their namesakes, and so are one field of a joined record."""
    if not (isinstance(left, Getter) and isinstance(right, Getter)):
        return ()
    return tuple(one for one, other in zip(left.names, right.names, strict=True) if one == other)
