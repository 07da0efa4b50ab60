"""Drops poor documents, copies and near copies from shards of JSON Lines with a unique `id` and a `text`.

OUTPUT/kept and OUTPUT/rejected get a file for each shard, in its order. It needs NumPy.
"""

import sys
from zlib import crc32

import numpy as np

from mapreduce import Mapper, MapReduce, mapreduce
from mapreduce.formats import JsonLines
from mapreduce.graph import Components, GraphJob

# 8 bands of 8 hashes: texts that share 90 % of their three-word shingles meet in a bucket 99 times in 100.
FACTORS = np.random.default_rng(0).integers(2**32, size=(8, 8, 1), dtype=np.uint32) | 1


def is_good(text):
    words = text.count(" ") + 1
    return words >= 50 and 3 <= len(text) / words <= 12


def good_text(_, doc):
    return [(doc["text"].lower(), doc["id"])] if is_good(doc["text"]) else []


def buckets(text, ids):
    """Put a text in a bucket for each band of its MinHash. Its exact copies share a bucket of their own."""
    words = np.fromiter(map(crc32, text.encode().split(b" ")), np.uint32)
    bands = (FACTORS * (words[:-2] * 961 + words[1:-1] * 31 + words[2:])).min(axis=2)
    yield from ((band.tobytes(), ids[0]) for band in bands)
    if len(ids) > 1:
        yield from ((ids[0], each) for each in ids)


def edges(_, ids):
    """Join the first document of a bucket to each of the others."""
    return ((ids[0], other) for other in ids[1:]) if len(ids) > 1 else None


class Sift(Mapper):
    """Passes on the documents to keep, or else those to reject, each with its reason."""

    def __init__(self, keep):
        self.keep = keep

    def map(self, path, doc):
        original = self.context.side("originals").get(doc["id"], doc["id"])
        reason = None
        if original != doc["id"]:
            reason = f"copy of {original}"
        elif not is_good(doc["text"]):
            reason = "poor"
        if self.keep and not reason:
            yield path, doc
        elif reason and not self.keep:
            yield path, doc | {"reason": reason}


def cleaning(source, output):
    copies = MapReduce(source, good_text, buckets, reader=JsonLines(), name="exact copies")
    originals = GraphJob(MapReduce(copies, None, edges, name="near copies"), Components())
    writer = JsonLines(key=None, compression="gzip", like_input=True)
    shared = {"side": {"originals": originals}, "reader": JsonLines(), "writer": writer}
    return [
        MapReduce(source, Sift(keep), None, f"{output}/{name}", name=name, **shared)
        for name, keep in [("kept", True), ("rejected", False)]
    ]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python clean_corpus.py INPUT OUTPUT")
    mapreduce(cleaning(*sys.argv[1:]))
