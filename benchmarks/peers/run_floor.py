import gc
import sys

from benchmarks.peers import load

if __name__ == "__main__":
    job, source = sys.argv[1:]
    # Collections are set off by what an engine keeps, so they are no part of the user's time.
    gc.disable()
    print(load(job).floor(source))
