"""Drops poor documents, copies and near copies from shards of JSON Lines with a unique `id` and a `text`.

OUTPUT/kept and OUTPUT/rejected get a file for each shard, in its order. It needs NumPy.
"""

import sys
from zlib import crc32

import numpy as np

import mapreduce as mr
from mapreduce.graph import Components, GraphJob

# 8 bands of 8 hashes: texts that share 90 % of their three-word shingles meet in a bucket 99 times in 100.
FACTORS = np.random.default_rng(0).integers(2**32, size=(8, 8, 1), dtype=np.uint32) | 1


def is_good(doc):
    words = doc["text"].count(" ") + 1
    return words >= 50 and 3 <= len(doc["text"]) / words <= 12


def buckets(doc):
    """Put a document in a bucket for each band of its MinHash."""
    words = np.fromiter(map(crc32, doc["text"].lower().encode().split(b" ")), np.uint32)
    bands = (FACTORS * (words[:-2] * 961 + words[1:-1] * 31 + words[2:])).min(axis=2)
    return [(band.tobytes(), doc["id"]) for band in bands]


def edges(_, bucket):
    return [(bucket[0][1], other) for _, other in bucket[1:]]


def fault(doc):
    original = mr.context().side("originals").get(doc["id"], doc["id"])
    if original != doc["id"]:
        return f"copy of {original}"
    return None if is_good(doc) else "poor"


def cleaning(source, output):
    docs = mr.read_jsonl(source)
    alike = docs.filter(is_good).flat_map(buckets).group_by(0).map_groups(edges)
    side = {"originals": GraphJob(alike, Components())}
    kept = docs.filter(lambda doc: not fault(doc), side=side)
    rejected = docs.filter(fault, side=side).map(lambda doc: doc | {"reason": fault(doc)}, side=side)
    like = {"like_input": True, "compression": "gzip", "run": False}
    return [kept.write_jsonl(f"{output}/kept", **like), rejected.write_jsonl(f"{output}/rejected", **like)]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python clean_corpus.py INPUT OUTPUT")
    mr.mapreduce(cleaning(*sys.argv[1:]))
