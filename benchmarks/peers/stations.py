"""The lowest, mean and highest temperature of each station."""

import json
from collections import defaultdict
from multiprocessing import Pool
from pathlib import Path

from benchmarks.peers import pooling


def summarise(split: pooling.Split) -> dict[str, list[float]]:
    """Return each station's lowest, highest, total and count."""
    by_station: dict[str, list[float]] = {}
    for line in pooling.lines(split):
        station, _, text = line.partition(";")
        temperature = float(text)
        state = by_station.get(station)
        if state is None:
            by_station[station] = [temperature, temperature, temperature, 1]
            continue
        if temperature < state[0]:
            state[0] = temperature
        elif temperature > state[1]:
            state[1] = temperature
        state[2] += temperature
        state[3] += 1
    return by_station


def merge(states: list[list[float]]) -> str:
    lows, highs, totals, counts = zip(*states, strict=True)
    return json.dumps({"min": min(lows), "mean": sum(totals) / sum(counts), "max": max(highs)})


def pool(source: str, output: Path, cores: int) -> None:
    by_station = defaultdict(list)
    with Pool(cores) as workers:
        for summary in workers.imap_unordered(summarise, pooling.splits(source, cores)):
            for station, state in summary.items():
                by_station[station].append(state)
    pooling.write_part(output, 0, ((station, merge(states)) for station, states in by_station.items()))
