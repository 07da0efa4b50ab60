"""The embedding example, with the real model."""

import json

import pytest

from tests.support.programs import ROOT, parts, python, write

SENTENCES = ["A cat sleeps on the sofa.", "Interest rates rose again.", "The kitten is napping on a couch."]


def test_lines_that_mean_the_same_get_close_vectors_from_one_load(work):
    for package in ("onnxruntime", "tokenizers"):
        pytest.importorskip(package, reason="needs the dev extra")
    hub = pytest.importorskip("huggingface_hub", reason="needs the dev extra")
    try:
        hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    for number, sentence in enumerate(SENTENCES):
        write(f"docs/{number}.txt", f"\n{sentence}\n")
    summary = python(ROOT / "examples/embed.py", "docs", "out").stderr
    rows = [json.loads(line) for part in parts("out").values() for line in part.splitlines()]
    assert [(row["place"], row["text"]) for row in rows] == [
        (f"docs/{n}.txt:2", s) for n, s in enumerate(SENTENCES)
    ]
    cat = rows[0]["vector"]
    itself, rates, kitten = (sum(a * b for a, b in zip(cat, row["vector"], strict=True)) for row in rows)
    assert (len(cat), itself) == (384, pytest.approx(1, abs=1e-4))
    assert kitten > 0.6 > 0.2 > rates
    assert "models loaded  1\n" in summary
