"""Runs a job on Daft, datatrove or Hugging Face datasets, with no traffic to their makers."""

import os
import sys
from pathlib import Path

from benchmarks.peers import load

OFFLINE = {
    "DO_NOT_TRACK": "true",
    "DAFT_ANALYTICS_ENABLED": "0",
    "DAFT_RUNNER": "native",  # Its other runner is Ray, which asks cloud metadata addresses.
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
}

if __name__ == "__main__":
    library, job, source, output, cores = sys.argv[1:]
    os.environ.update(OFFLINE)
    # With a cache that outlasted the run, datasets would do the job only the first time.
    os.environ["HF_DATASETS_CACHE"] = f"{os.environ['TMPDIR']}/datasets"
    Path(output).mkdir()
    getattr(load(job), library)(source, Path(output), int(cores))
    if library == "daft":
        # Daft 0.7 often aborts while Python shuts down, after its output is complete.
        os._exit(0)
