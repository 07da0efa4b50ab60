"""Reads only as much of a dataset's input as its first records need.

A **chain** is the steps from an input to a dataset, if none of them needs all its records before it gives
one. The first records of such a dataset follow from the first of that input.
"""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from itertools import count
from typing import TYPE_CHECKING, Any

from mapreduce.config import BatchMapper, Step, TableMapper
from mapreduce.datasets.sources import Source, as_step, then
from mapreduce.planning.prefixes import MOST_RECORDS, Prefix
from mapreduce.steps.operations import Numbering, Operation
from mapreduce.tasks.wrappers import records
from mapreduce.tasks.wrappers.base import Label

if TYPE_CHECKING:
    from mapreduce.client.result import Result

    Run = Callable[[Step], Result]

FIRST_RECORDS = 100
MORE_RECORDS, MORE_TASKS = 64, 8  # Each try reads so many times as much, so that little is read twice.
MORE_PAID_RECORDS = 4


def chain_of(last: Operation) -> list[Operation] | None:
    """Return the chain that ends in this step, if there is one. Of a union, it has the first input."""
    chain: list[Operation] = []
    step: object = last
    while isinstance(step, Step):
        if not isinstance(step, Operation) or step.shuffles():
            return None
        chain.append(step)
        step = next(iter(step.mappers()))
    return chain[::-1]


def has_union(chain: list[Operation]) -> bool:
    return any(isinstance(step.input, Mapping) for step in chain)


def _reading_only(prefix: Prefix, chain: list[Operation]) -> Operation:
    """Return the last step of a new chain, which reads only this much of its input and caches nothing."""
    last: Operation | None = None
    for step in map(copy, chain):
        if last:
            step.input, step.mapper = last, next(iter(step.mappers().values()))
        step.prefix, step.cache = prefix, False
        step._keep_no_bad_records()
        last = step
    assert last
    return last


def limited(source: Source, label: Label, n: int) -> Operation:
    """Return the step that gives only the first `n` records of a source."""
    numbering = then(source, records.Passing(label), Numbering, stop=max(1, n))
    return Operation(numbering, records.KeyBetween(label, 0, n))


def first_records(source: Source, label: Label, n: int, run: "Run") -> list[Any]:
    """Return the first `n` records of a source, from jobs on ever more of its input."""
    chain = chain_of(as_step(source))
    if chain:
        found = _from_first_input(chain, label, n, run)
        if len(found) == n or not has_union(chain):
            return found
    return [record for _, record in run(limited(source, label, n))]


def _from_first_input(chain: list[Operation], label: Label, n: int, run: "Run") -> list[Any]:
    """Return the first `n` records of a chain, or all if it has fewer."""
    from mapreduce.tasks.debugging.trial import STOPPED_EARLY

    for prefix in _growing(chain, n):
        result = run(limited(_reading_only(prefix, chain), label, n))
        found = [record for _, record in result]
        has_more = prefix.leaves_tasks if prefix.tasks else STOPPED_EARLY in result.stats
        if len(found) == n or not has_more:
            break
    return found


def _growing(chain: list[Operation], n: int) -> Iterator[Prefix]:
    from mapreduce.planning.calls import call_options

    # A batch that was cut short could give other records than the whole one does.
    if any(isinstance(each, BatchMapper | TableMapper) for step in chain for each in step.mappers().values()):
        yield Prefix(tasks=1)
    else:
        are_paid = any(map(call_options, chain))
        is_exact = are_paid or all(step.gives_one_for_each for step in chain)
        amount = max(n, 1 if is_exact else FIRST_RECORDS)
        while amount <= MOST_RECORDS:
            yield Prefix(records=amount)
            amount *= MORE_PAID_RECORDS if are_paid else MORE_RECORDS
    yield from (Prefix(tasks=MORE_TASKS**power) for power in count(1))
