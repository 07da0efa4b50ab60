"""Runs a worker. The same as `mapreduce worker`, with the same flags."""

import sys

from mapreduce.cli.main import main

if __name__ == "__main__":
    main(["worker", *sys.argv[1:]])
