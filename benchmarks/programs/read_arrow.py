"""Adds up each product's revenue in Arrow files."""

import sys

import mapreduce as mr
from mapreduce.reducers import Sum

if __name__ == "__main__":
    source, output = sys.argv[1:]
    pairs = mr.read_arrow(source).map(lambda sale: (sale["product"], sale["quantity"] * sale["cents"]))
    totals = pairs.group_by(0).aggregate(total=Sum(1))
    print(totals.write_csv(output, delimiter="\t", header=False).engine)
