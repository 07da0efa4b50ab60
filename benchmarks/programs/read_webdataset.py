"""Adds up the bytes of the images of each class."""

import sys

import mapreduce as mr
from mapreduce.reducers import Sum

if __name__ == "__main__":
    source, output = sys.argv[1:]
    pairs = mr.read_webdataset(source).map(lambda sample: (int(sample["cls"]), len(sample["jpg"])))
    totals = pairs.group_by(0).aggregate(total=Sum(1))
    print(totals.write_csv(output, delimiter="\t", header=False).engine)
