"""Translates one MapReduce step into nodes: its scans and maps, and its shuffle and reduce if it has them."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from mapreduce import formats
from mapreduce.config import Items, Mapper, MapReduce, Reducer, Step, TableMapper, as_code, overrides
from mapreduce.planning.callables import check_callables
from mapreduce.planning.inputs import is_in_memory, may_split
from mapreduce.planning.nodes import Input, Map, NodeId, Reduce, Scan, Shuffle, StepSettings, Tabulate, Union
from mapreduce.planning.outputs import is_like_input
from mapreduce.planning.prefixes import Prefix
from mapreduce.planning.task_counts import TaskCount
from mapreduce.planning.translation import Translation
from mapreduce.reducers import built_in
from mapreduce.steps.combiners import combiner_of


def add_map_reduce(config: MapReduce, translation: Translation) -> NodeId:
    """Add a step's nodes, and return the one that gives its pairs."""
    step, mapped = add_maps(config, translation)
    return add_reduce(config, shuffle_of(config, step, mapped), translation) if config.shuffles() else mapped


def add_maps(
    config: MapReduce,
    translation: Translation,
    prefix: Prefix | None = None,
    *,
    by_file: bool = False,
    may_share: bool = True,
    column_origins: dict[str, bytes] | None = None,
) -> tuple[StepSettings, NodeId]:
    """Add a step's scans and maps. Return its settings, and the node that gives all their pairs.

    Unless it `may_share`, each task of an earlier step is read by only one of this step.
    """
    check_callables(config)
    mappers = config.mappers()
    inputs = [translation.input_of(config, source, mapper, prefix) for source, mapper in mappers.items()]
    step = translation.settings(config, inputs)
    maps = []
    for (source, mapper), listed in zip(mappers.items(), inputs, strict=True):
        # A source is either listed input, which needs a scan, or the node of an earlier step.
        records = translation.add(Scan(step, (), listed)) if isinstance(listed, Input) else listed
        if isinstance(mapper, TableMapper) and (isinstance(listed, NodeId) or is_in_memory(source)):
            records = _as_tables(config, source, mapper, records, step, translation)
        is_shared = may_share and may_split(config, mapper)
        is_by_file = by_file or is_like_input(config)
        is_divided_by_us = config.split_size is None and may_split(config, mapper) and not is_by_file
        node = Map(
            step,
            (records,),
            mapper,
            is_shared,
            by_file=is_by_file,
            column_origins=column_origins,
            may_be_cut=is_divided_by_us and not overrides(mapper, "teardown"),
        )
        maps.append(translation.add(node))
    return step, maps[0] if len(maps) == 1 else translation.add(Union(step, tuple(maps)))


def shuffle_of(config: MapReduce, step: StepSettings, mapped: NodeId) -> Shuffle:
    combiner = combiner_of(config)
    if id(combiner) in map(id, config.mappers().values()):
        combiner = copy(combiner)  # Its setup() and context must not replace the mapper's.
    return Shuffle(
        step,
        (mapped,),
        partitioner=config.partitioner,
        sort_key=config.sort_key,
        combiner=combiner,
        folded=built_in(config.reducer),
        partitions=TaskCount.fixed(config.partitions, "partitions= is given") if config.partitions else None,
    )


def add_reduce(config: MapReduce, shuffle: Shuffle, translation: Translation) -> NodeId:
    reducer = as_code(config.reducer, Reducer, "reducer")
    return translation.add(Reduce(shuffle.step, (translation.add(shuffle),), reducer, config.sort_values))


def _as_tables(
    config: MapReduce,
    source: Any,
    mapper: TableMapper,
    records: NodeId,
    step: StepSettings,
    translation: Translation,
) -> NodeId:
    """Add the nodes that make tables of a source that has only pairs, as a Parquet writer would."""
    from mapreduce.planning.tables import check_table_mapper

    check_table_mapper(mapper)
    # A mapper that changes nothing first turns the scanned records into pairs.
    if is_in_memory(source):
        records = translation.add(Map(step, (records,), Mapper(), may_split=True))
    given = config.reader.get(source) if isinstance(config.reader, Mapping) else config.reader
    if not isinstance(given, formats.Parquet):
        given = formats.Parquet()
    key = _default_key(source) if given.key == "key" else given.key
    layout = formats.Parquet(key=key, value=given.value, types=given.types)
    columns = given.columns if mapper.columns is None else mapper.columns
    return translation.add(Tabulate(step, (records,), layout, columns))


def _default_key(source: object) -> str | tuple[str, ...] | None:
    """Return the columns that a source's keys become unless `reader=` names them, or None for no column."""
    if isinstance(source, Items):  # The keys of Items are only their positions.
        return None
    if isinstance(source, Step) and not source.has_keys:
        return None
    if isinstance(source, MapReduce) and source.reducer is None:
        keys = {each.key if isinstance(each, TableMapper) else "key" for each in source.mappers().values()}
        if len(keys) == 1:
            return keys.pop()
    return "key"
