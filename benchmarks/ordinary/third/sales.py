"""Jobs on the shops' sales and the web shop's orders."""

import csv
import json
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from itertools import combinations
from pathlib import Path

from mapreduce import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv, JsonLines
from mapreduce.reducers import Aggregate, Distinct, Sum

CENT = Decimal("0.01")
USD_PER_UNIT = {"USD": 1.0, "GBP": 1.27, "EUR": 1.08, "CAD": 0.73}
NOT_SOLD = {"cancelled", "refunded"}


def quantity_and_amount(row):
    """Return a row's quantity and its amount after the discount, or None if it is damaged."""
    try:
        quantity = int(row["quantity"])
        price = Decimal(row["unit_price"].lstrip("$"))
    except (ValueError, InvalidOperation):
        return None
    discount = Decimal(row["discount"] or 0)
    return quantity, (quantity * price * (1 - discount)).quantize(CENT)


def revenue_by_month(_, row):
    if parsed := quantity_and_amount(row):
        quantity, amount = parsed
        month = row["date"][:7]
        yield (month, row["country"]), {"order": row["order_id"], "units": quantity, "amount": amount}


def monthly_revenue(data: Path, output: Path) -> MapReduce:
    """Net revenue, units and orders for each month and country."""
    totals = Aggregate(revenue=Sum("amount"), units=Sum("units"), orders=Distinct("order"))
    return MapReduce(
        data / "sales", revenue_by_month, totals, output, reader=Csv(), writer=Csv(key=("month", "country"))
    )


class BrandSales(Mapper):
    def setup_process(self):
        with self.context.file("products.csv").open(encoding="utf-8", newline="") as file:
            self.products = {row["sku"]: row for row in csv.DictReader(file)}

    def map(self, _, row):
        product = self.products.get(row["sku"])
        if product is None:
            self.context.count("unknown products")
            return
        try:
            quantity = int(row["quantity"])
            price = float(row["unit_price"].lstrip("$"))
        except ValueError:
            self.context.count("damaged rows")
            return
        revenue_cents = round(100 * quantity * price * (1 - float(row["discount"] or 0)))
        cost_cents = round(100 * quantity * float(product["unit_cost"]))
        yield (product["brand"], row["category"]), (revenue_cents, cost_cents)


def add_columns(_, rows):
    return tuple(sum(column) for column in zip(*rows, strict=True))


def margin(key, rows):
    revenue, cost = add_columns(key, rows)
    return {
        "revenue": f"{revenue / 100:.2f}",
        "profit": f"{(revenue - cost) / 100:.2f}",
        "margin": f"{(revenue - cost) / revenue:.1%}" if revenue else "",
    }


def brand_margins(data: Path, output: Path) -> MapReduce:
    """Gross margin for each brand and category, with costs from the product table."""
    return MapReduce(
        data / "sales",
        BrandSales(),
        margin,
        output,
        combiner=add_columns,
        files=[data / "products.csv"],
        reader=Csv(),
        writer=Csv(key=("brand", "category")),
    )


def basket_items(_, row):
    if row["quantity"] and int(row["quantity"]) > 0:
        yield row["order_id"], row["sku"]


def product_pairs(_, skus):
    for pair in combinations(sorted(set(skus)), 2):
        yield pair, 1


def bought_together(data: Path, output: Path) -> MapReduce:
    """Pairs of products that were in the same order at least three times."""
    baskets = MapReduce(data / "sales", basket_items, product_pairs, reader=Csv())
    counts = MapReduce(baskets, None, Sum())
    return MapReduce(
        counts,
        lambda pair, orders: [(pair, orders)] if orders >= 3 else None,
        None,
        output,
        writer=Csv(key=("sku_a", "sku_b"), value="orders"),
    )


@dataclass
class Purchase:
    day: date
    usd: float
    payment: str
    used_coupon: bool


class Purchases(Mapper):
    def map(self, _, order):
        if order["status"] in NOT_SOLD:
            return
        total = sum(item["qty"] * item["price"] for item in order["items"])
        purchase = Purchase(
            day=datetime.fromisoformat(order["created_at"]).date(),
            usd=total * USD_PER_UNIT[order["currency"]],
            payment=order["payment"],
            used_coupon="coupon" in order,
        )
        yield order["customer"]["id"], purchase


class CustomerProfile(Reducer):
    def __init__(self, today):
        self.today = today

    def reduce(self, _, purchases):
        spent = sum(purchase.usd for purchase in purchases)
        days_silent = (self.today - max(purchase.day for purchase in purchases)).days
        if days_silent > 180:
            segment = "lapsed"
        elif len(purchases) >= 10:
            segment = "loyal"
        elif len(purchases) == 1:
            segment = "one-off"
        else:
            segment = "occasional"
        return {
            "segment": segment,
            "orders": len(purchases),
            "spent_usd": round(spent, 2),
            "average_order_usd": round(spent / len(purchases), 2),
            "days_since_last_order": days_silent,
            "usual_payment": Counter(purchase.payment for purchase in purchases).most_common(1)[0][0],
            "coupon_orders": sum(purchase.used_coupon for purchase in purchases),
        }


def customer_segments(data: Path, output: Path) -> MapReduce:
    """Each web customer's recency, frequency and spending, and the segment that they fall in."""
    return MapReduce(
        data / "orders",
        Purchases(),
        CustomerProfile(today=date(2027, 3, 31)),
        output,
        reader=JsonLines(),
        skip_bad_records=2000,
        writer=Csv(key="customer_id"),
    )


class OrderLines(Mapper):
    def map(self, _, line):
        try:
            order = json.loads(line)
        except json.JSONDecodeError:
            self.context.count("damaged orders")
            return
        shipping = order["shipping"] or {}
        common = {
            "month": order["created_at"][:7],
            "created_at": order["created_at"],
            "status": order["status"],
            "customer_id": order["customer"]["id"],
            "tier": order["customer"]["tier"] or "none",
            "country": shipping.get("country"),
            "coupon": order.get("coupon"),
        }
        rate = USD_PER_UNIT[order["currency"]]
        for number, item in enumerate(order["items"], 1):
            usd = round(item["qty"] * item["price"] * rate, 2)
            yield (order["id"], number), {**common, "sku": item["sku"], "qty": item["qty"], "usd": usd}


def order_lines(data: Path, output: Path) -> MapReduce:
    """The nested orders as a flat table for the warehouse, with a folder for each month."""
    writer = Csv(key=("order_id", "line"), partition_by=["month"])
    return MapReduce(data / "orders", OrderLines(), None, output, writer=writer)


JOBS = [monthly_revenue, brand_margins, bought_together, customer_segments, order_lines]
