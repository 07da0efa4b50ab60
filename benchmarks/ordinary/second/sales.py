"""Jobs on the rows of sales and the web shop's orders."""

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


def net_revenue(_, row):
    try:
        price = Decimal(row["unit_price"].lstrip("$"))
        quantity = int(row["quantity"])
    except (InvalidOperation, ValueError):
        return
    discount = Decimal(row["discount"] or "0")
    amount = (price * quantity * (1 - discount)).quantize(CENT, rounding=ROUND_HALF_UP)
    yield (row["date"][:7], row["country"]), amount


def close_month(key, amounts):
    sold = sum(a for a in amounts if a > 0)
    refunded = -sum(a for a in amounts if a < 0)
    return {"sold": f"{sold:.2f}", "refunded": f"{refunded:.2f}", "net": f"{sold - refunded:.2f}"}


def monthly_close(data: Path, output: Path) -> MapReduce:
    """Total the sales and refunds of each month and country, to the cent."""
    return MapReduce(
        data / "sales", net_revenue, close_month, output, reader=Csv(), writer=Csv(key=("month", "country"))
    )


class MarginMapper(Mapper):
    def setup(self):
        with open(self.context.file("products.csv"), encoding="utf-8", newline="") as f:
            self.products = {row["sku"]: row for row in csv.DictReader(f)}

    def map(self, key, row):
        product = self.products.get(row["sku"])
        if product is None:
            self.context.count("unknown sku")
            return
        try:
            qty = int(row["quantity"])
            price = float(row["unit_price"].replace("$", ""))
        except ValueError:
            self.context.count("bad rows")
            return
        if row["discount"]:
            price *= 1 - float(row["discount"])
        yield (product["brand"], row["category"]), (qty, qty * price, qty * float(product["unit_cost"]))


class MarginReducer(Reducer):
    def reduce(self, key, values):
        units = 0
        revenue = cost = 0.0
        for qty, line_revenue, line_cost in values:
            units += qty
            revenue += line_revenue
            cost += line_cost
        margin = 100 * (revenue - cost) / revenue if revenue else None
        return {
            "units": units,
            "revenue": round(revenue, 2),
            "profit": round(revenue - cost, 2),
            "margin_pct": round(margin, 1) if margin is not None else None,
        }


def brand_margins(data: Path, output: Path) -> MapReduce:
    """Find the gross margin of each brand in each category, with costs from the product table."""
    return MapReduce(
        data / "sales",
        MarginMapper(),
        MarginReducer(),
        output,
        reader=Csv(),
        writer=Csv(key=("brand", "category")),
        files=[data / "products.csv"],
    )


@dataclass
class Purchase:
    order_id: str
    day: date
    amount: float


class Purchases(Mapper):
    def map(self, key, row):
        if not row["customer_id"] or not row["quantity"] or row["unit_price"] == "N/A":
            return []
        amount = int(row["quantity"]) * float(row["unit_price"].strip("$"))
        return [(row["customer_id"], Purchase(row["order_id"], date.fromisoformat(row["date"]), amount))]


class Segments(Reducer):
    def __init__(self, as_of: date):
        self.as_of = as_of

    def reduce(self, customer, purchases):
        recency = (self.as_of - max(p.day for p in purchases)).days
        frequency = len({p.order_id for p in purchases})
        spent = round(sum(p.amount for p in purchases), 2)
        return {
            "recency": recency,
            "frequency": frequency,
            "spent": spent,
            "segment": self.segment(recency, frequency, spent),
        }

    @staticmethod
    def segment(recency: int, frequency: int, spent: float) -> str:
        if recency > 180:
            return "lapsed"
        if frequency >= 10 and spent >= 1000:
            return "champion"
        if recency > 90:
            return "at risk"
        return "new" if frequency == 1 else "regular"


def customer_segments(data: Path, output: Path) -> MapReduce:
    """Put each customer in a segment by recency, frequency and money spent."""
    return MapReduce(
        data / "sales",
        Purchases(),
        Segments(as_of=date(2027, 3, 15)),
        output,
        reader=Csv(),
        writer=Csv(key="customer_id"),
    )


def basket_pairs(_, order):
    if order["status"] in ("cancelled", "refunded"):
        return
    skus = sorted({item["sku"] for item in order["items"]})
    for a, b in combinations(skus, 2):
        yield a, b
        yield b, a


def best_companions(sku, others):
    counts = defaultdict(int)
    for other in others:
        counts[other] += 1
    ranked = sorted(counts.items(), key=lambda kv: (-kv[1], kv[0]))
    return [other for other, n in ranked[:5] if n >= 2] or None


def bought_together(data: Path, output: Path) -> MapReduce:
    """List for each product the five that most often share its basket."""
    return MapReduce(
        data / "orders", basket_pairs, best_companions, output, reader=JsonLines(), skip_bad_records=10_000
    )


class FlattenOrder(Mapper):
    def map(self, key, value):
        try:
            order = json.loads(value)
        except json.JSONDecodeError:
            self.context.count("invalid json")
            return

        customer = order["customer"]
        shipping = order.get("shipping") or {}
        rate = USD_RATES[order["currency"]]
        header = {
            "order_date": order["created_at"].split("T")[0],
            "status": order["status"].upper(),
            "customer_id": customer["id"],
            "email_domain": customer["email"].split("@")[-1],
            "tier": customer.get("tier") or "none",
            "country": shipping.get("country", "PICKUP"),
            "coupon": order.get("coupon"),
        }
        for position, item in enumerate(order["items"], start=1):
            row = {**header, "sku": item["sku"], "qty": item["qty"]}
            row["amount_usd"] = round(item["qty"] * item["price"] * rate, 2)
            yield f"{order['id']}-{position:02d}", row


def order_lines(data: Path, output: Path) -> MapReduce:
    """Flatten the orders into a row for each item, in dollars, for the warehouse to load."""
    return MapReduce(data / "orders", FlattenOrder(), output_folder=output, writer=Csv(key="line_id"))


JOBS = [monthly_close, brand_margins, customer_segments, bought_together, order_lines]
