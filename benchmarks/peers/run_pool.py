import gc
import multiprocessing
import sys
from pathlib import Path

from benchmarks.peers import load

if __name__ == "__main__":
    job, source, output, cores = sys.argv[1:]
    # Forked workers start at once, and inherit the parent's tables and its hash seed.
    multiprocessing.set_start_method("fork")
    gc.disable()  # These jobs make no cycles, so collections would only cost time.
    Path(output).mkdir()
    load(job).pool(source, Path(output), int(cores))
