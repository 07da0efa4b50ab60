"""The group-by and join questions of the db-benchmark. The input is `FOLDER/QUESTION`."""

import math
import sys
from pathlib import Path
from typing import Any

import mapreduce as mr
from mapreduce.reducers import Count, Max, Mean, Min, Quantiles, Sum, Top

Row = dict[str, Any]


def with_square(row: Row) -> Row:
    return {"id4": row["id4"], "id5": row["id5"], "v3": row["v3"], "square": row["v3"] * row["v3"]}


def spread(group: Row) -> Row:
    variance = (group["square"] - group["mean"] ** 2) * group["n"] / (group["n"] - 1)
    return {"id4": group["id4"], "id5": group["id5"], "median": group["median"][0], "sd": math.sqrt(variance)}


def with_products(row: Row) -> Row:
    x, y = row["v1"], row["v2"]
    return {"id2": row["id2"], "id4": row["id4"], "x": x, "y": y, "xx": x * x, "yy": y * y, "xy": x * y}


def fit(group: Row) -> Row:
    x, y = group["x"], group["y"]
    r2 = (group["xy"] - x * y) ** 2 / ((group["xx"] - x * x) * (group["yy"] - y * y))
    return {"id2": group["id2"], "id4": group["id4"], "r2": r2}


def group_question(folder: Path, name: str) -> mr.Dataset[Row]:
    types = dict.fromkeys(["id4", "id5", "id6", "v1", "v2"], int) | {"v3": float}
    rows = mr.read_csv(folder / "groups", types=types)
    match name:
        case "g1":
            return rows.group_by("id1").aggregate(v1=Sum("v1"))
        case "g2":
            return rows.group_by(("id1", "id2")).aggregate(v1=Sum("v1"))
        case "g3":
            return rows.group_by("id3").aggregate(v1=Sum("v1"), v3=Mean("v3"))
        case "g4":
            return rows.group_by("id4").aggregate(v1=Mean("v1"), v2=Mean("v2"), v3=Mean("v3"))
        case "g5":
            return rows.group_by("id6").aggregate(v1=Sum("v1"), v2=Sum("v2"), v3=Sum("v3"))
        case "g6":
            groups = rows.map(with_square).group_by(("id4", "id5"))
            median = Quantiles(0.5, field="v3")
            return groups.aggregate(median=median, mean=Mean("v3"), square=Mean("square"), n=Count()).map(
                spread
            )
        case "g7":
            extremes = rows.group_by("id3").aggregate(most=Max("v1"), least=Min("v2"))
            return extremes.map(lambda group: {"id3": group["id3"], "range": group["most"] - group["least"]})
        case "g8":
            tops = rows.select("id6", "v3").group_by("id6").aggregate(top=Top(2, by="v3"))
            return tops.flat_map(lambda group: group["top"])
        case "g9":
            means = {name: Mean(name) for name in ("x", "y", "xx", "yy", "xy")}
            return rows.map(with_products).group_by(("id2", "id4")).aggregate(**means).map(fit)
    return rows.group_by(("id1", "id2", "id3", "id4", "id5", "id6")).aggregate(v3=Sum("v3"), n=Count())


def join_question(folder: Path, name: str) -> mr.Dataset[Row]:
    def table(name: str, *integers: str) -> mr.Dataset[Row]:
        return mr.read_csv(
            folder / name, types=dict.fromkeys(integers, int) | {"v1" if name == "x" else "v2": float}
        )

    x = table("x", "id1", "id2", "id3")
    match name:
        case "j1":
            return x.join(table("small", "id1"), on="id1", suffix="_right")
        case "j2":
            return x.join(table("medium", "id1", "id2"), on="id2", suffix="_right")
        case "j3":
            return x.join(table("medium", "id1", "id2"), on="id2", how="left", suffix="_right")
        case "j4":
            return x.join(table("medium", "id1", "id2"), on="id5", suffix="_right")
    return x.join(table("big", "id1", "id2", "id3"), on="id3", suffix="_right")


if __name__ == "__main__":
    source, output = map(Path, sys.argv[1:])
    question = group_question if source.name.startswith("g") else join_question
    print(question(source.parent, source.name).write_csv(output).engine)
