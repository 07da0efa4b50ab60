"""The last day on which each sensor was at its highest."""

from collections.abc import Iterable

from benchmarks.peers import read_lines


def loop(source: str) -> Iterable[tuple[str, str]]:
    peaks: dict[str, tuple[int, str]] = {}
    for day, sensor, level in map(str.split, read_lines(source)):
        peaks[sensor] = max(peaks.get(sensor, (0, "")), (int(level), day))
    return ((sensor, day) for sensor, (_, day) in peaks.items())
