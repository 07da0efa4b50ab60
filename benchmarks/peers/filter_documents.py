"""Keeps the English documents that are long enough. Every tool parses them and writes them anew."""

import os
from functools import partial
from multiprocessing import Pool
from pathlib import Path

MIN_WORDS = 150


def is_wanted(language: str, text: str) -> bool:
    return language == "en" and len(text.split()) >= MIN_WORDS


def filter_shard(output: Path, shard: Path) -> None:
    import orjson

    with shard.open("rb") as lines, (output / shard.name).open("wb") as kept:
        for document in map(orjson.loads, lines):
            if is_wanted(document["language"], document["text"]):
                kept.write(orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE))


def pool(source: str, output: Path, cores: int) -> None:
    with Pool(cores) as workers:
        workers.map(partial(filter_shard, output), sorted(Path(source).iterdir()), 1)


def daft(source: str, output: Path, cores: int) -> None:
    import daft
    from daft.functions import regexp_count

    daft.set_runner_native(num_threads=cores)
    english = daft.read_json(f"{source}/*.jsonl").where(daft.col("language") == "en")
    english.where(regexp_count(daft.col("text"), r"\S+") >= MIN_WORDS).write_json(str(output))


def datatrove(source: str, output: Path, cores: int) -> None:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.filters import LambdaFilter
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    pipeline = [
        JsonlReader(source, add_file_path=False),
        LambdaFilter(lambda document: is_wanted(document.metadata["language"], document.text)),
        JsonlWriter(str(output), compression=None, expand_metadata=True),
    ]
    logs = f"{os.environ['TMPDIR']}/logs"
    LocalPipelineExecutor(pipeline, tasks=cores, workers=cores, logging_dir=logs, start_method="fork").run()


def datasets(source: str, output: Path, cores: int) -> None:
    from datasets import load_dataset

    def are_wanted(languages: list[str], texts: list[str]) -> list[bool]:
        return list(map(is_wanted, languages, texts))

    documents = load_dataset("json", data_files=f"{source}/*.jsonl", split="train", num_proc=cores)
    kept = documents.filter(are_wanted, input_columns=["language", "text"], batched=True, num_proc=cores)
    kept.to_json(output / "kept.jsonl", num_proc=cores, force_ascii=False)
