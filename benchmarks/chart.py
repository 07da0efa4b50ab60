"""Draws the manual's chart from a run's figures: python -m benchmarks.chart FIGURES.json > chart.svg"""

import json
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

SERIES = {
    "embedded": ("mapreduce", "#2f6fde"),
    "spark": ("PySpark RDDs, warm", "#e08a1e"),
    "pool": ("multiprocessing.Pool", "#3a9d6e"),
}
WIDTH, LEFT, BAR, GAP = 720, 150, 15, 14


def draw(workloads: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of an SVG bar chart, for the workloads that both we and Spark have run."""
    times = {}
    for name, outcome in workloads.items():
        found = outcome["contenders"]
        times[name] = {who: found[who]["seconds"] for who in SERIES if "seconds" in found.get(who, {})}
    rows = {name: seconds for name, seconds in times.items() if {"embedded", "spark"} <= seconds.keys()}
    scale = (WIDTH - LEFT - 110) / max(max(seconds.values()) for seconds in rows.values())
    height = 44 + sum(len(seconds) * BAR + GAP for seconds in rows.values())
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
    yield ' font-family="sans-serif" font-size="12" fill="#1c2433"><title>Seconds for each workload</title>'
    yield '<rect width="100%" height="100%" fill="#fff"/>'
    for index, (label, colour) in enumerate(SERIES.values()):
        x = 60 + 165 * index
        yield f'<rect x="{x}" y="12" width="12" height="12" fill="{colour}"/>'
        yield f'<text x="{x + 18}" y="22">{label}</text>'
    y = 40
    for name, seconds in rows.items():
        middle = y + len(seconds) * BAR // 2 + 3
        yield f'<text x="{LEFT - 10}" y="{middle}" text-anchor="end">{escape(name)}</text>'
        for who, value in seconds.items():
            ratio = "" if who == "embedded" else f" ({value / seconds['embedded']:.1f}x)"
            width = value * scale
            yield f'<rect x="{LEFT}" y="{y}" width="{width:.1f}" height="{BAR - 2}" fill="{SERIES[who][1]}"/>'
            yield f'<text x="{LEFT + width + 6:.1f}" y="{y + 11}">{value:.1f} s{ratio}</text>'
            y += BAR
        y += GAP
    yield "</svg>"


if __name__ == "__main__":
    print("\n".join(draw(json.loads(Path(sys.argv[1]).read_text())["workloads"])))
