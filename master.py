"""Runs a master. The same as `mapreduce master`, with the same flags."""

import sys

from mapreduce.cli.main import main

if __name__ == "__main__":
    main(["master", *sys.argv[1:]])
