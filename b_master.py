"""Runs a backup. The same as `mapreduce backup`, with the same flags."""

import sys

from mapreduce.cli.main import main

if __name__ == "__main__":
    main(["backup", *sys.argv[1:]])
