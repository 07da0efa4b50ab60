"""Joins INPUT/orders.csv (order, customer, amount) with INPUT/customers.csv (customer, name)."""

import sys

from mapreduce import MapReduce, mapreduce
from mapreduce.formats import Csv


def order(path, row):
    return [(row["customer"], ("order", row))]


def customer(path, row):
    return [(row["customer"], ("customer", row["name"]))]


def match(key, values):
    """Give each of a customer's orders the name. An order whose customer is unknown stays, with no name."""
    for name in [value for side, value in values if side == "customer"] or [None]:
        for side, row in values:
            if side == "order":
                yield key, {"name": name, "order": row["order"], "amount": row["amount"]}


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python join.py INPUT OUTPUT")
    source, output = sys.argv[1:]
    inputs = {f"{source}/orders.csv": order, f"{source}/customers.csv": customer}
    writer = Csv(key="customer")
    mapreduce(MapReduce(inputs, reducer=match, output_folder=output, reader=Csv(), writer=writer))
