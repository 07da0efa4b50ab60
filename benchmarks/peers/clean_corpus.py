"""The steps of `examples/clean_corpus.py`, with its own functions, on RDDs."""

import json
from typing import Any

from examples.clean_corpus import buckets, edges, is_good

GZIP = "org.apache.hadoop.io.compress.GzipCodec"


def components(links: Any, partitions: int) -> dict[Any, Any]:
    """Label propagation, in which only the labels that changed are sent on."""
    both_ways = links.flatMap(lambda edge: [edge, edge[::-1]]).groupByKey(partitions).mapValues(set).cache()
    labels = changed = both_ways.mapPartitions(lambda rows: ((v, v) for v, _ in rows), True).cache()
    while not changed.isEmpty():
        sent = both_ways.join(changed, partitions).flatMap(lambda row: ((to, row[1][1]) for to in row[1][0]))
        both = labels.leftOuterJoin(sent.reduceByKey(min, partitions), partitions).cache()
        changed = both.filter(lambda row: row[1][1] is not None and row[1][1] < row[1][0]).mapValues(min)
        labels = both.mapValues(lambda two: two[0] if two[1] is None else min(two))
    return dict(labels.collect())


def spark_into(context: Any, source: str, output: str) -> None:
    partitions = context.defaultParallelism
    docs = context.textFile(source).map(json.loads)  # A gzip file is one partition, and so one output file.
    grouped = docs.filter(is_good).flatMap(buckets).groupByKey(partitions)
    links = grouped.flatMap(lambda pair: edges(None, [(None, each) for each in pair[1]]))
    originals = context.broadcast(components(links, partitions))

    def judged(doc: dict[str, Any]) -> dict[str, Any]:
        if (original := originals.value.get(doc["id"], doc["id"])) != doc["id"]:
            return doc | {"reason": f"copy of {original}"}
        return doc if is_good(doc) else doc | {"reason": "poor"}

    for name, is_rejected in [("kept", False), ("rejected", True)]:
        chosen = docs.map(judged).filter(lambda doc, wanted=is_rejected: ("reason" in doc) == wanted)
        chosen.map(json.dumps).saveAsTextFile(f"{output}/{name}", GZIP)
