"""For each product in CSV files of sales: its revenue, orders, customers, and the usual size of an order."""

import sys
from datetime import date

import polars as pl

from mapreduce import MapReduce, TableMapper, mapreduce
from mapreduce.formats import Csv, JsonLines
from mapreduce.reducers import Aggregate, Count, Distinct, Max, Quantiles, Sum


class Orders(TableMapper):
    columns = ("day", "customer", "product", "quantity", "cents")
    key = "product"

    def map_table(self, table):
        return (
            pl.from_arrow(table)
            .filter(pl.col("quantity") > 0)  # The others are returns.
            .select("product", "day", "customer", amount=pl.col("quantity") * pl.col("cents"))
        )


statistics = Aggregate(
    revenue=Sum("amount"),
    orders=Count(),
    customers=Distinct("customer"),
    median_and_p90=Quantiles(0.5, 0.9, field="amount"),
    last_sold=Max("day"),
)

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python sales_statistics.py INPUT OUTPUT")
    reader = Csv(types={"day": date, "quantity": int, "cents": int})
    writer = JsonLines(key="product")
    mapreduce(MapReduce(sys.argv[1], Orders(), statistics, sys.argv[2], reader=reader, writer=writer))
