"""`make fuzz` runs this: TARGET, a folder for its corpus, and libFuzzer's options."""

import sys
from pathlib import Path

import atheris

from tests.fuzz import compiled, targets

program, target, corpus, *options = sys.argv
family = compiled if target in compiled.TARGETS else targets
Path(corpus).mkdir(parents=True, exist_ok=True)
for number, sample in enumerate(family.samples(target)):
    Path(corpus, f"sample-{number}").write_bytes(sample)
with targets.without_pickle():
    atheris.Setup([program, corpus, *options], family.TARGETS[target])
    atheris.Fuzz()
