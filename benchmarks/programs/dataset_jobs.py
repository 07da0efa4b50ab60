"""Jobs that other programs here do with MapReduce, as datasets. JOB names the one to run."""

import os
import sys
from typing import Any

import mapreduce as mr
from mapreduce.reducers import Sum

MIN_WORDS = 150


def is_long_english(document: dict[str, Any]) -> bool:
    return document["language"] == "en" and len(document["text"].split()) >= MIN_WORDS


def run(job: str, source: str, output: str) -> mr.Result:
    match job:
        case "words":
            return mr.read_text(source).flat_map(str.split).count_values().write_csv(output)
        case "revenue":
            sales = mr.read_csv(source).map(
                lambda sale: (sale["product"], int(sale["quantity"]) * int(sale["cents"]))
            )
            totals = sales.group_by(0).aggregate(cents=Sum(1))
            return totals.write_csv(output, delimiter="\t", header=False)
        case "documents":
            return mr.read_jsonl(source).filter(is_long_english).write_jsonl(output)
        case "sales":
            sales = mr.read_jsonl(source).map(lambda sale: sale | {"total": sale["quantity"] * sale["cents"]})
            large = sales.filter(lambda sale: sale["total"] >= 1000)
            trimmed = large.map(
                lambda sale: {
                    "key": sale["product"].upper(),
                    "quantity": sale["quantity"],
                    "total": sale["total"],
                }
            )
            return trimmed.write_jsonl(output)
        case "join":
            orders = mr.read_csv(f"{source}/orders", types={"cents": int})
            named = orders.join(mr.read_csv(f"{source}/customers"), on="customer")
            return named.map(lambda row: f"{row['customer']}\t{row['cents']},{row['name']}").write_text(
                output
            )
        case "left-join":
            events = mr.read_csv(f"{source}/events", types={"user": int, "cents": int})
            users = mr.read_csv(f"{os.path.dirname(source)}/users", types={"user": int})
            return events.join(users, on="user", how="left", memory="128MB").write_csv(output)
        case "sort":
            return mr.read_text(source).sort(memory="128MB").write_text(output)
    return mr.read_text(source).shuffle(memory="128MB").write_text(output)


if __name__ == "__main__":
    print(run(os.environ["JOB"], *sys.argv[1:]).engine)
