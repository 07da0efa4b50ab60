"""Jobs on the weather stations' readings and the factory's telemetry."""

import math
import statistics
from collections import deque
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from mapreduce import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv, JsonLines
from mapreduce.reducers import Aggregate, Count, Max, Mean, Min

COMPASS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"]
CALM_SPEED = 0.5


def to_float(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def dew_point(celsius: float, humidity: float) -> float:
    """Return the dew point by the Magnus formula."""
    a, b = 17.62, 243.12
    gamma = math.log(humidity / 100) + a * celsius / (b + celsius)
    return b * gamma / (a - gamma)


class DailyWeather(Mapper):
    def map(self, key, row):
        temp = to_float(row["temperature"])
        if row["status"] == "FAULT" or temp is None:
            self.context.count("discarded")
            return
        humidity = to_float(row["humidity"])
        dew = None if humidity is None else dew_point(temp, humidity)
        yield (row["site"], row["timestamp"][:10]), {"temp": temp, "dew": dew}


def daily_weather(data: Path, output: Path) -> MapReduce:
    """Summarise the temperature and dew point of each site and day."""
    summary = Aggregate(n=Count(), low=Min("temp"), high=Max("temp"), mean=Mean("temp"), dew=Mean("dew"))
    return MapReduce(
        data / "readings", DailyWeather(), summary, output, reader=Csv(), writer=Csv(key=("site", "day"))
    )


def station_temperature(_, line):
    if line.startswith("timestamp"):
        return
    cols = line.split(",")
    if cols[3] not in ("", "ERR", "-999"):
        yield cols[1], (cols[0], float(cols[3]))


class Spikes(Reducer):
    window = 12
    threshold = 3.0

    def reduce(self, station, readings):
        recent = deque(maxlen=self.window)
        for timestamp, temp in sorted(readings):
            if len(recent) == self.window:
                mean = sum(recent) / len(recent)
                std = math.sqrt(sum((x - mean) ** 2 for x in recent) / len(recent))
                if std > 0 and abs(temp - mean) / std > self.threshold:
                    yield station, f"{timestamp} read {temp:.1f}, expected {mean:.1f} ± {std:.1f}"
            recent.append(temp)


def temperature_spikes(data: Path, output: Path) -> MapReduce:
    """Flag the readings that are three standard deviations from the station's last twelve."""
    return MapReduce(data / "readings", station_temperature, Spikes(), output)


class WindRose(Mapper):
    def setup(self):
        self.roses = {}

    def map(self, key, row):
        if row["wind_speed"] < CALM_SPEED:
            self.context.count("calm")
            return
        sector = int((row["wind_dir"] + 22.5) // 45) % 8
        rose = self.roses.setdefault(row["site"], [0] * len(COMPASS))
        rose[sector] += 1

    def teardown(self):
        yield from self.roses.items()


class MergeRoses(Reducer):
    def reduce(self, site, roses):
        totals = [0] * len(COMPASS)
        for rose in roses:
            for i, n in enumerate(rose):
                totals[i] += n
        result = {name: round(100 * totals[i] / sum(totals), 1) for i, name in enumerate(COMPASS)}
        result["prevailing"] = COMPASS[totals.index(max(totals))]
        return result


def wind_rose(data: Path, output: Path) -> MapReduce:
    """Find how often the wind blows from each direction at each site."""
    reader = Csv(types={"wind_speed": float, "wind_dir": int})
    return MapReduce(
        data / "readings", WindRose(), MergeRoses(), output, reader=reader, writer=Csv(key="site")
    )


class Sample(NamedTuple):
    time: int
    state: str
    kwh: float


def parse_telemetry(line: str) -> tuple[int, str, dict[str, str]]:
    timestamp, machine, *pairs = line.split()
    fields = {}
    for pair in pairs:
        name, value = pair.split("=")
        fields[name] = value
    return int(timestamp), machine, fields


class Samples(Mapper):
    def map(self, key, line):
        try:
            timestamp, machine, fields = parse_telemetry(line)
            sample = Sample(timestamp, fields["state"], float(fields["kwh"]))
        except (KeyError, ValueError):
            self.context.count("damaged")
        else:
            yield machine, sample


class Utilisation(Reducer):
    def reduce(self, machine, samples):
        seconds = {"run": 0, "idle": 0, "fault": 0}
        energy = 0.0
        breakdowns = 0
        last = None
        for sample in sorted(samples, key=lambda s: s.time):
            if last is not None:
                seconds[last.state] += sample.time - last.time
                used = sample.kwh - last.kwh
                # A meter that went backwards has started again from zero.
                energy += used if used >= 0 else sample.kwh
                if sample.state == "fault" and last.state != "fault":
                    breakdowns += 1
            last = sample
        total = sum(seconds.values())
        if total == 0:
            return None
        return {
            "uptime_pct": round(100 * seconds["run"] / total, 1),
            "breakdowns": breakdowns,
            "mtbf_hours": round(seconds["run"] / 3600 / breakdowns, 1) if breakdowns else None,
            "kwh": round(energy, 1),
        }


def machine_utilisation(data: Path, output: Path) -> MapReduce:
    """Work out each machine's uptime, time between breakdowns and energy."""
    return MapReduce(data / "telemetry", Samples(), Utilisation(), output, writer=JsonLines(key="machine"))


def vibration(_, line):
    parts = line.split(" ")
    if len(parts) < 9 or parts[2] != "state=run":
        return None
    ax, ay, az = (float(part[3:]) for part in parts[5:8])
    day = datetime.fromtimestamp(int(parts[0]), tz=UTC).strftime("%Y-%m-%d")
    # Gravity accounts for 1 g of the vertical axis.
    return [((parts[1], day), math.sqrt(ax**2 + ay**2 + (az - 1) ** 2))]


def daily_level(key, values):
    return statistics.median(values)


def by_production_line(key, level):
    machine, day = key
    plant, line, name = machine.split("/")
    yield (plant, line), (level, name, day)


def worst_days(key, levels):
    typical = statistics.mean(level for level, _, _ in levels)
    return [
        {"machine": name, "day": day, "g": round(level, 3), "ratio": round(level / typical, 2)}
        for level, name, day in sorted(levels, reverse=True)[:3]
    ]


def roughest_machines(data: Path, output: Path) -> MapReduce:
    """Name the three machine-days with the most vibration on each production line."""
    daily = MapReduce(data / "telemetry", vibration, daily_level)
    return MapReduce(daily, by_production_line, worst_days, output)


JOBS = [daily_weather, temperature_spikes, wind_rose, machine_utilisation, roughest_machines]
