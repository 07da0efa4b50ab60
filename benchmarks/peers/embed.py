"""Embedding by hand: the parent cuts the lines into full batches, and each process loads the model once."""

import json
import multiprocessing
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tokenizers
from huggingface_hub import hf_hub_download

BATCH = 64


@cache
def load(model: str, vocabulary: str) -> tuple[Any, Any]:
    """Load the model and its tokenizer.

    This is not the pool's initializer, which would be started again for ever if it failed.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    tokenizers.set_max_threads(1)
    tokenizer = tokenizers.Tokenizer.from_file(vocabulary)
    tokenizer.truncation, tokenizer.padding = tokenizers.Truncation(256), tokenizers.Padding()
    return onnxruntime.InferenceSession(model, options), tokenizer.compile()


def embed(files: list[str], batch: list[tuple[str, str]]) -> str:
    session, tokenizer = load(*files)
    tokens = tokenizer.encode_batch([text for _, text in batch])
    ids, mask = np.array([t.ids for t in tokens]), np.array([t.attention_mask for t in tokens])
    (states,) = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
    pooled = (states * mask[:, :, None]).sum(axis=1)
    vectors = (pooled / np.linalg.norm(pooled, axis=1, keepdims=True)).round(6).tolist()
    rows = (
        {"place": place, "text": text, "vector": v} for (place, text), v in zip(batch, vectors, strict=True)
    )
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def pool(source: str, output: Path, cores: int) -> None:
    files = [
        hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for name in ("onnx/model.onnx", "tokenizer.json")
    ]
    lines = [
        (f"{path}:{number}", line)
        for path in sorted(Path(source).iterdir())
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if line.strip()
    ]
    batches = [lines[start : start + BATCH] for start in range(0, len(lines), BATCH)]
    with multiprocessing.Pool(cores) as workers, (output / "part-0").open("w") as part:
        part.writelines(workers.imap(partial(embed, files), batches))
