"""Jobs on the sales rows and the web shop's orders."""

import csv
import json
from collections import defaultdict
from datetime import date, datetime
from decimal import ROUND_HALF_UP, Decimal, InvalidOperation
from itertools import combinations, pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

from mapreduce import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv, JsonLines
from mapreduce.reducers import Aggregate, Distinct, Sum

CENT = Decimal("0.01")
USD_RATES = {"USD": 1.0, "EUR": 1.08, "GBP": 1.27, "CAD": 0.73}
# Exports have the odd truncated line. Far more than that means something is wrong upstream.
MAX_BAD_ORDERS = 5000


def parse_sale(row):
    """Return a row's quantity and its amount after discount, or None if it is unusable."""
    try:
        quantity = int(row["quantity"])
        price = Decimal(row["unit_price"].lstrip("$"))
        discount = Decimal(row["discount"] or 0)
    except (ValueError, InvalidOperation):
        return None
    return quantity, (quantity * price * (1 - discount)).quantize(CENT, ROUND_HALF_UP)


class Margins(Mapper):
    def setup_process(self):
        with open(self.context.file("products.csv"), encoding="utf-8", newline="") as file:
            self.products = {row["sku"]: row for row in csv.DictReader(file)}

    def map(self, _, row):
        sale = parse_sale(row)
        product = self.products.get(row["sku"])
        if sale is None or product is None:
            self.context.count("rejected rows")
            return
        quantity, revenue = sale
        cost = quantity * Decimal(product["unit_cost"])
        month = row["date"][:7]
        yield (
            (month, product["brand"]),
            {"order": row["order_id"], "revenue": revenue, "margin": revenue - cost},
        )


def brand_margins(data: Path, output: Path) -> MapReduce:
    """Monthly revenue and gross margin for each brand, with costs from the product table."""
    return MapReduce(
        data / "sales",
        Margins(),
        Aggregate(orders=Distinct("order"), revenue=Sum("revenue"), margin=Sum("margin")),
        output,
        reader=Csv(),
        writer=Csv(key=("month", "brand")),
        files=[data / "products.csv"],
    )


def units_by_channel(_, row):
    if not row["quantity"]:
        return []
    quantity = int(row["quantity"])
    return [((row["category"], row["channel"]), (max(quantity, 0), max(-quantity, 0)))]


def add_units(key, units):
    return sum(sold for sold, _ in units), sum(returned for _, returned in units)


def return_rate(key, units):
    sold, returned = add_units(key, units)
    return {"sold": sold, "returned": returned, "rate": f"{returned / sold:.2%}" if sold else ""}


def return_rates(data: Path, output: Path) -> MapReduce:
    """The share of units that come back, for each category and channel."""
    return MapReduce(
        data / "sales",
        units_by_channel,
        return_rate,
        output,
        combiner=add_units,
        reader=Csv(),
        writer=Csv(key=("category", "channel")),
    )


class Purchase(NamedTuple):
    day: date
    order_id: str
    category: str
    amount: Decimal


def purchases(_, row):
    sale = parse_sale(row)
    if sale and row["customer_id"]:
        day = date.fromisoformat(row["date"])
        yield row["customer_id"], Purchase(day, row["order_id"], row["category"], sale[1])


class CustomerProfile(Reducer):
    def __init__(self, as_of):
        self.as_of = as_of

    def reduce(self, customer, history):
        spend = defaultdict(Decimal)
        for purchase in history:
            spend[purchase.category] += purchase.amount
        days = sorted({purchase.day for purchase in history})
        gaps = [(later - earlier).days for earlier, later in pairwise(days)]
        usual_gap = median(gaps) if gaps else None
        idle_days = (self.as_of - days[-1]).days
        return {
            "orders": len({purchase.order_id for purchase in history}),
            "spend": sum(spend.values()),
            "top_category": max(spend, key=spend.get),
            "last_order": days[-1],
            "usual_gap_days": usual_gap,
            "segment": self.segment(idle_days, usual_gap),
        }

    @staticmethod
    def segment(idle_days, usual_gap):
        if usual_gap is None:
            return "one-off"
        if idle_days > 180:
            return "lapsed"
        if idle_days > max(30, 2 * usual_gap):
            return "at risk"
        return "active"


def churn_risk(data: Path, output: Path) -> MapReduce:
    """A profile of each customer, with a segment from how overdue their next order is."""
    profile = CustomerProfile(as_of=date(2027, 3, 1))
    return MapReduce(data / "sales", purchases, profile, output, reader=Csv(), writer=Csv(key="customer_id"))


def basket_pairs(_, line):
    try:
        order = json.loads(line)
    except json.JSONDecodeError:
        return
    if order["status"] != "cancelled":
        skus = sorted({item["sku"] for item in order["items"]})
        for pair in combinations(skus, 2):
            yield pair, 1


def both_ways(pair, count):
    if count >= 2:
        first, second = pair
        yield first, (second, count)
        yield second, (first, count)


def best_companions(sku, companions):
    ranked = sorted(companions, key=lambda companion: (-companion[1], companion[0]))
    return [{"sku": other, "orders": count} for other, count in ranked[:5]]


def bought_together(data: Path, output: Path) -> MapReduce:
    """For each product, the five others that most often share an order with it."""
    pairs = MapReduce(data / "orders", basket_pairs, Sum())
    return MapReduce(pairs, both_ways, best_companions, output, writer=JsonLines(key="sku", value="related"))


class OrderLines(Mapper):
    def map(self, _, order):
        if order["status"] in {"cancelled", "refunded"}:
            self.context.count(f"{order['status']} orders")
            return
        created = datetime.fromisoformat(order["created_at"])
        customer = order["customer"]
        shipping = order["shipping"] or {}
        rate = USD_RATES[order["currency"]]
        subtotal = sum(item["qty"] * item["price"] for item in order["items"])
        header = {
            "month": created.strftime("%Y-%m"),
            "order_date": created.date().isoformat(),
            "customer_id": customer["id"],
            "tier": customer["tier"] or "none",
            "country": shipping.get("country", "pickup"),
            "coupon": order.get("coupon"),
        }
        for number, item in enumerate(order["items"], start=1):
            amount = item["qty"] * item["price"]
            row = {
                **header,
                "sku": item["sku"],
                "quantity": item["qty"],
                "amount_usd": round(amount * rate, 2),
                "shipping_usd": round(shipping.get("cost", 0) * amount / subtotal * rate, 2),
            }
            yield (order["id"], number), row


def order_line_facts(data: Path, output: Path) -> MapReduce:
    """Flatten orders into a monthly table of lines in dollars, with shipping spread over them."""
    return MapReduce(
        data / "orders",
        OrderLines(),
        None,
        output,
        reader=JsonLines(),
        writer=Csv(key=("order_id", "line"), partition_by=["month"]),
        skip_bad_records=MAX_BAD_ORDERS,
    )


JOBS = [brand_margins, return_rates, churn_risk, bought_together, order_line_facts]
