"""The steps of `examples/crawl_to_tokens.py`, with its own functions, in datatrove's blocks.

Its `WarcReader` guesses each page's type and encoding, which the example does not. So this reads with the
same library, warcio, and no more. It holds no pages out, which spares it a pass.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from datatrove.data import Document
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup.exact_dedup import (
    ExactDedupConfig,
    ExactDedupFilter,
    ExactDedupSignature,
    ExactFindDedups,
)
from datatrove.pipeline.filters import LambdaFilter
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.readers.base import BaseDiskReader
from datatrove.pipeline.tokens import DocumentTokenizer, DocumentTokenizerMerger
from datatrove.pipeline.writers import JsonlWriter
from warcio import ArchiveIterator

from examples.crawl_to_tokens import ROW_TOKENS, SHARD_ROWS, text_of, tokenizer, verdict


class PageReader(BaseDiskReader):  # type: ignore[misc]
    name = "pages"

    def read_file(self, path: str) -> Iterator[Document]:
        with self.data_folder.open(path, "rb") as file:
            for number, record in enumerate(ArchiveIterator(file)):
                content_type = record.http_headers["Content-Type"]
                text = text_of({"data": record.content_stream().read(), "content_type": content_type})
                yield Document(text, f"{path}/{number}")


def judged(document: Document) -> bool | tuple[bool, str]:
    reason = verdict(document.text)
    return reason == "good" or (False, reason)


def content(document: Document) -> bytes:
    return str(document.text).encode()


def datatrove(source: str, output: Path, cores: int) -> None:
    work, config = os.environ["TMPDIR"], ExactDedupConfig(content)

    def run(name: str, tasks: int, *pipeline: Any) -> None:
        logs = f"{work}/logs/{name}"
        LocalPipelineExecutor(
            list(pipeline), tasks, workers=tasks, logging_dir=logs, start_method="fork"
        ).run()

    texts, signatures = (
        JsonlWriter(f"{work}/texts", compression=None),
        ExactDedupSignature(f"{work}/signatures", config),
    )
    run("texts", cores, PageReader(source), LambdaFilter(judged), texts, signatures)
    run("copies", 1, ExactFindDedups(f"{work}/signatures", f"{work}/copies", config))
    tokens = DocumentTokenizer(f"{work}/tokens", "the example's", seed=0)
    tokens.tokenizer = tokenizer(f"{source}/../tokenizer.json")  # It cannot load one of `tokenizers` 1.
    run("tokens", cores, JsonlReader(f"{work}/texts"), ExactDedupFilter(f"{work}/copies", config), tokens)
    shard_tokens = ROW_TOKENS * SHARD_ROWS
    run(
        "shards",
        1,
        DocumentTokenizerMerger(f"{work}/tokens", f"{output}/train", "part", shard_tokens, seed=0),
    )
