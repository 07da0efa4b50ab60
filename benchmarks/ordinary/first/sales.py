"""Jobs on sales in CSV and orders in JSON Lines."""

import csv
import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from decimal import ROUND_HALF_UP, Decimal, InvalidOperation
from itertools import combinations
from pathlib import Path

from mapreduce import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv, JsonLines

USD_RATES = {"USD": 1.0, "EUR": 1.08, "GBP": 1.27, "CAD": 0.74}
CENT = Decimal("0.01")


class RevenueMapper(Mapper):
    def map(self, path, row):
        try:
            quantity = int(row["quantity"])
            price = float(row["unit_price"])
        except ValueError:
            self.context.count("bad_rows")
            return
        discount = float(row["discount"] or 0)
        month = row["date"][:7]
        yield (month, row["country"], row["category"]), (quantity, quantity * price * (1 - discount))


class RevenueReducer(Reducer):
    def reduce(self, key, values):
        units = 0
        revenue = 0.0
        for quantity, amount in values:
            units += quantity
            revenue += amount
        return {"units": units, "revenue": round(revenue, 2)}


def monthly_revenue(data: Path, output: Path) -> MapReduce:
    """Total the units and the revenue by month, country and category."""
    return MapReduce(
        data / "sales",
        RevenueMapper(),
        RevenueReducer(),
        output,
        reader=Csv(),
        writer=Csv(key=("month", "country", "category")),
    )


def parse_money(text: str) -> Decimal:
    return Decimal(text.strip().lstrip("$").replace(",", ""))


class MarginMapper(Mapper):
    def setup(self):
        with open(self.context.file("products.csv"), encoding="utf-8", newline="") as f:
            self.products = {row["sku"]: row for row in csv.DictReader(f)}

    def map(self, path, row):
        product = self.products.get(row["sku"])
        if product is None:
            self.context.count("unknown_sku")
            return
        try:
            quantity = int(row["quantity"])
            revenue = parse_money(row["unit_price"]) * quantity
        except (ValueError, InvalidOperation):
            self.context.count("bad_amount")
            return
        if row["discount"]:
            revenue -= (revenue * Decimal(row["discount"])).quantize(CENT, rounding=ROUND_HALF_UP)
        cost = Decimal(product["unit_cost"]) * quantity
        yield (product["brand"], row["channel"]), {"revenue": revenue, "cost": cost}


class MarginReducer(Reducer):
    def reduce(self, key, lines):
        revenue = sum(line["revenue"] for line in lines)
        profit = revenue - sum(line["cost"] for line in lines)
        margin = f"{profit / revenue:.1%}" if revenue else "n/a"
        return {"revenue": str(revenue), "profit": str(profit), "margin": margin}


def brand_margin(data: Path, output: Path) -> MapReduce:
    """Work out each brand's gross margin by channel, to the cent, with costs from the product table."""
    return MapReduce(
        data / "sales",
        MarginMapper(),
        MarginReducer(),
        output,
        reader=Csv(),
        writer=Csv(key=("brand", "channel")),
        files=[data / "products.csv"],
    )


@dataclass
class Purchase:
    order_id: str
    day: date
    category: str
    amount: float


class PurchaseMapper(Mapper):
    def map(self, path, row):
        if not row["customer_id"]:
            self.context.count("guest_rows")
            return None
        amount = row["quantity"] * row["unit_price"] if row["quantity"] else 0.0
        if row["discount"] is not None:
            amount *= 1 - row["discount"]
        return [(row["customer_id"], Purchase(row["order_id"], row["date"], row["category"], amount))]


class SegmentReducer(Reducer):
    def __init__(self, as_of: date):
        self.as_of = as_of

    def reduce(self, customer_id, purchases):
        spend = defaultdict(float)
        for p in purchases:
            spend[p.category] += p.amount
        recency = (self.as_of - max(p.day for p in purchases)).days
        frequency = len({p.order_id for p in purchases})
        monetary = sum(spend.values())

        if recency > 180:
            segment = "lapsed"
        elif frequency >= 10 and monetary >= 2000:
            segment = "champion"
        elif frequency == 1:
            segment = "new"
        else:
            segment = "regular"
        self.context.count(f"segment_{segment}")

        return {
            "recency": recency,
            "frequency": frequency,
            "monetary": round(monetary, 2),
            "favourite": max(spend, key=spend.get),
            "segment": segment,
        }


def customer_segments(data: Path, output: Path) -> MapReduce:
    """Segment the customers by how recently, how often and how much they bought."""
    return MapReduce(
        data / "sales",
        PurchaseMapper(),
        SegmentReducer(as_of=date(2027, 3, 31)),
        output,
        reader=Csv(types={"date": date, "quantity": int, "unit_price": float, "discount": float}),
        writer=Csv(key="customer_id"),
        skip_bad_records=10_000,
    )


def product_pairs(_, order):
    if order["status"] in ("cancelled", "refunded"):
        return []
    skus = sorted({item["sku"] for item in order["items"]})
    return [(pair, 1) for pair in combinations(skus, 2)]


def frequent_only(pair, counts):
    total = sum(counts)
    return total if total >= 3 else None


def bought_together(data: Path, output: Path) -> MapReduce:
    """Find the pairs of products that were in at least three orders together."""
    return MapReduce(
        data / "orders", product_pairs, frequent_only, output, reader=JsonLines(), skip_bad_records=10_000
    )


class OrderValueMapper(Mapper):
    def map(self, number, line):
        try:
            order = json.loads(line)
        except json.JSONDecodeError:
            self.context.count("invalid_json")
            return
        if order.get("status") == "cancelled":
            return

        shipping = order.get("shipping") or {}
        subtotal = sum(item["qty"] * item["price"] for item in order.get("items", []))
        total_usd = (subtotal + shipping.get("cost", 0)) * USD_RATES[order["currency"]]
        tier = order["customer"].get("tier") or "none"
        totals = {
            "orders": 1,
            "cents": round(total_usd * 100),
            "with_coupon": 1 if "coupon" in order else 0,
            "refunded": int(order["status"] == "refunded"),
        }
        yield (shipping.get("country", "pickup"), tier), totals


class MergeTotals(Reducer):
    def reduce(self, key, values):
        merged = {}
        for totals in values:
            for name, amount in totals.items():
                merged[name] = merged.get(name, 0) + amount
        return merged


class OrderValueReducer(MergeTotals):
    def reduce(self, key, values):
        totals = super().reduce(key, values)
        n = totals["orders"]
        return {
            "orders": n,
            "average_usd": round(totals["cents"] / n / 100, 2),
            "coupon_rate": round(totals["with_coupon"] / n, 3),
            "refund_rate": round(totals["refunded"] / n, 3),
        }


def order_value(data: Path, output: Path) -> MapReduce:
    """Report the average order in dollars, and the coupon and refund rates, by country and tier."""
    return MapReduce(
        data / "orders",
        OrderValueMapper(),
        OrderValueReducer(),
        output,
        combiner=MergeTotals(),
        writer=JsonLines(key=("country", "tier")),
    )


JOBS = [monthly_revenue, brand_margin, customer_segments, bought_together, order_value]
