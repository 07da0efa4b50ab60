"""Translates one step of a dataset into nodes."""

from typing import cast

from msgspec.structs import replace

from mapreduce.planning.nodes import Index, NodeId, Position
from mapreduce.planning.prefixes import MOST_RECORDS, Prefix
from mapreduce.planning.translation import Translation
from mapreduce.steps.operations import Indexing, Numbering, Operation, Sorting
from mapreduce.steps.planning import add_maps, add_reduce, shuffle_of
from mapreduce.tasks.wrappers.base import Wrapper


def add_operation(config: Operation, translation: Translation) -> NodeId:
    """Add a step's nodes, and return the one that gives its pairs."""
    # Tasks that shared an earlier one's pairs would each get parts of its files.
    is_cheap = all(cast(Wrapper, mapper).is_cheap for mapper in config.mappers().values())
    by_file = translation.keeps_files_apart()
    may_share = not (is_cheap or by_file)
    step, mapped = add_maps(
        config,
        translation,
        config.prefix or _prefix_for_a_limit(translation),
        by_file=by_file,
        may_share=may_share,
        column_origins=config.column_origins,
    )
    if isinstance(config, Numbering):
        return translation.add(Position(step, (mapped,), config.seed, config.stop))
    if isinstance(config, Indexing):
        return translation.add(Index(step, (mapped,)))
    if not config.shuffles():
        return mapped
    shuffle = shuffle_of(config, step, mapped)
    if isinstance(config, Sorting):
        shuffle = replace(shuffle, is_reversed=config.is_reversed, has_random_keys=config.has_random_keys)
    return add_reduce(config, shuffle, translation)


def _prefix_for_a_limit(translation: Translation) -> Prefix | None:
    """Return as many records as a limit takes, if that is all that becomes of the present step's."""
    if translation.keeps_files_apart():  # Each file must have its output, even if that is empty.
        return None
    for step in translation.sole_readers():
        if not (isinstance(step, Operation) and step.gives_one_for_each):
            break
        if isinstance(step, Numbering) and step.stop:
            return Prefix(records=step.stop) if step.stop <= MOST_RECORDS else None
    return None
