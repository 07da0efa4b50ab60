"""The embedding example. It notes beside the output how often the model was loaded."""

import sys
from pathlib import Path

from examples.embed import embedding
from mapreduce import mapreduce

if __name__ == "__main__":
    result = mapreduce(embedding(sys.argv[1], sys.argv[2]))
    Path(sys.argv[2]).with_name("loads").write_text(str(result.counters["models loaded"]))
    print(result.engine)
