"""A plain loop over SQLAlchemy, which asks only for the columns that it needs."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from sqlalchemy import create_engine, text


def loop(source: str) -> Iterable[tuple[Any, int]]:
    totals = Counter[Any]()
    with create_engine(f"sqlite:///{source}/shop.db").connect() as connection:
        for product, quantity, cents in connection.execute(
            text("SELECT product, quantity, cents FROM sales")
        ):
            totals[product] += quantity * cents
    return totals.items()
