"""`make fuzz` runs this: TARGET, a folder for its corpus, and libFuzzer's options."""

import sys
from pathlib import Path

import atheris

from tests.fuzz.targets import TARGETS, samples, without_pickle

program, target, corpus, *options = sys.argv
Path(corpus).mkdir(parents=True, exist_ok=True)
for number, sample in enumerate(samples(target)):
    Path(corpus, f"sample-{number}").write_bytes(sample)
with without_pickle():
    atheris.Setup([program, corpus, *options], TARGETS[target])
    atheris.Fuzz()
