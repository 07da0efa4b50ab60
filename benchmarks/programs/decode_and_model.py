"""Decodes files for a model that takes as long. The model is a stand-in that sleeps, and notes when."""

import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import mapreduce as mr

RECORD_S, BATCH_SIZE = 0.004, 32


def decode(file: dict[str, Any]) -> Any:
    until = time.thread_time() + RECORD_S
    image = np.full((224, 224, 3), file["data"][0], np.uint8)
    while time.thread_time() < until:
        pass
    return image


def model(images: list[Any]) -> list[dict[str, float]]:
    began_at = time.monotonic()
    batch = np.stack(images)
    time.sleep(max(0, began_at + RECORD_S * len(images) - time.monotonic()))
    times = {"began_at": began_at, "ended_at": time.monotonic()}
    return [{"label": int(image[-1, -1, -1]), **times} for image in batch]


source, output = sys.argv[1:]
labels = mr.read_files(source).map(decode).map_batches(model, BATCH_SIZE, needs={"model": 1})
result = labels.write_jsonl(output, fuse="UNFUSED" not in os.environ)
Path(output).with_name("scratch_bytes").write_text(str(result.stats["block_bytes"]))
print(result.engine)
