"""From a CSV of insurance policies: one file for each county, in numeric order of eq_site_limit."""

import sys

from mapreduce import MapReduce, mapreduce
from mapreduce.formats import Csv


def by_county(path, row):
    return [(row["county"], row)]


def limit(row):
    return float(row["eq_site_limit"])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python secondary_sort.py INPUT OUTPUT")
    config = MapReduce(
        sys.argv[1],
        by_county,
        output_folder=sys.argv[2],
        reader=Csv(),
        writer=Csv(key=None),
        partitioner=str,  # the key is the file's name
        sort_values=limit,
    )
    mapreduce(config)
