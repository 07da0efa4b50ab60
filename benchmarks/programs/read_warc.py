"""Adds up the bytes of each site in a crawl."""

import sys

import mapreduce as mr
from mapreduce.reducers import Sum

if __name__ == "__main__":
    source, output = sys.argv[1:]
    pairs = mr.read_warc(source).map(lambda page: (page["url"].split("/")[2], len(page["data"])))
    totals = pairs.group_by(0).aggregate(total=Sum(1))
    print(totals.write_csv(output, delimiter="\t", header=False).engine)
