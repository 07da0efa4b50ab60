"""Works out one day's revenue by country again, and replaces that day in a Delta table.

The orders are a Delta table with `day`, `customer` and `amount`. The database at $DATABASE_URL has a table
`customers` with `id` and `country`. It needs the extras `delta` and `sql`.
"""

import os
import sys
from datetime import date

import mapreduce as mr
from mapreduce.reducers import Count, Sum


def refresh(source, output, day):
    orders = mr.read_delta(source).filter(lambda order: order["day"] == day)
    customers = mr.read_sql(os.environ["DATABASE_URL"], "customers").select("id", "country")
    placed = orders.join(customers, left_on="customer", right_on="id", how="left")
    revenue = placed.group_by(("day", "country")).aggregate(orders=Count(), revenue=Sum("amount"))
    revenue.write_delta(output, mode="partitions", partition_by="day")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit("usage: python refresh_day.py ORDERS OUTPUT DAY")
    refresh(sys.argv[1], sys.argv[2], date.fromisoformat(sys.argv[3]))
