"""Turns web archives into shards of tokens for training, and holds out 1 % of the pages.

Its third argument is GPT-2's `tokenizer.json`. It needs the extras `warc` and `parquet`, and
`pip install numpy "tokenizers>=1"`.
"""

import functools
import sys

import numpy as np
from tokenizers import Tokenizer

import mapreduce as mr
from mapreduce.formats import html_text

ROW_TOKENS, SHARD_ROWS = 2048, 4096
END = 50256  # This token follows each page, and fills a batch's last row.


def text_of(page):
    return html_text(page["data"], page["content_type"], errors="replace")


def verdict(text):
    words = text.split()
    return "short" if len(words) < 50 else "repetitive" if len(set(words)) < len(words) / 10 else "good"


def is_good(text):
    mr.context().count(reason := verdict(text))
    return reason == "good"


@functools.cache
def tokenizer(path):
    return Tokenizer.from_file(path).compile()


def rows_of(texts):
    pages = tokenizer(mr.context().file("tokenizer.json")).encode_batch(texts)
    tokens = np.concatenate([ids for page in pages for ids in (np.from_dlpack(page.ids_dlpack), [END])])
    rows = np.pad(tokens.astype(np.uint16), (0, -len(tokens) % ROW_TOKENS), constant_values=END).reshape(
        -1, ROW_TOKENS
    )
    return [{"tokens": row} for row in rows]


def tokenizing(source, output, vocabulary):
    texts = mr.read_warc(source).map(text_of).filter(is_good).distinct().shuffle(seed=0)
    for name, part in zip(["train", "held_out"], texts.split(0.99, 0.01), strict=True):
        rows = part.map_batches(rows_of, files=[vocabulary])
        yield rows.write_arrow(f"{output}/{name}", part_records=SHARD_ROWS, run=False)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit("usage: python crawl_to_tokens.py INPUT OUTPUT tokenizer.json")
    mr.mapreduce(list(tokenizing(*sys.argv[1:])))
