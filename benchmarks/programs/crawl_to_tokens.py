"""The example that turns a crawl into tokens."""

import sys

from examples.crawl_to_tokens import tokenizing
from mapreduce import mapreduce

if __name__ == "__main__":
    source, output = sys.argv[1:]
    print(mapreduce(list(tokenizing(source, output, f"{source}/../tokenizer.json")))[0].engine)
