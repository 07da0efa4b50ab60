"""Jobs on the weather stations' readings and the factories' telemetry."""

import math
import statistics
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path

from mapreduce import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv, JsonLines
from mapreduce.reducers import Aggregate, Count, Max, Mean, Min, Sum

COMPASS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"]
WIND_LIMITS = [1.6, 5.5, 10.8]
WIND_CLASSES = ["calm", "light", "moderate", "strong"]


def to_float(cell):
    try:
        return float(cell)
    except ValueError:
        return None


def temperature_of(row):
    return None if row["status"] == "FAULT" else to_float(row["temperature"])


def station_day(_, row):
    reading = {
        "temperature": temperature_of(row),
        "humidity": to_float(row["humidity"]),
        "wind": float(row["wind_speed"]),
    }
    yield (row["station"], row["timestamp"][:10]), reading


def daily_weather(data: Path, output: Path) -> MapReduce:
    """Each station's daily low, high and mean temperature, mean humidity and strongest wind."""
    summary = Aggregate(
        readings=Count(),
        low=Min("temperature"),
        high=Max("temperature"),
        mean=Mean("temperature"),
        humidity=Mean("humidity"),
        max_wind=Max("wind"),
    )
    return MapReduce(
        data / "readings", station_day, summary, output, reader=Csv(), writer=Csv(key=("station", "day"))
    )


def wind_sector(_, row):
    direction = COMPASS[round(row["wind_dir"] / 45) % len(COMPASS)]
    strength = WIND_CLASSES[bisect_right(WIND_LIMITS, row["wind_speed"])]
    return [((row["site"], direction, strength), 1)]


def wind_rose(data: Path, output: Path) -> MapReduce:
    """How often the wind at each site blows from each direction, and how hard."""
    return MapReduce(
        data / "readings",
        wind_sector,
        Sum(),
        output,
        reader=Csv(types={"wind_dir": int, "wind_speed": float}),
    )


class Temperatures(Mapper):
    def map(self, _, row):
        temperature = temperature_of(row)
        if temperature is None:
            self.context.count("unusable readings")
            return
        yield row["station"], (datetime.fromisoformat(row["timestamp"]), temperature)


class Outliers(Reducer):
    def __init__(self, sigmas=2.5, min_readings=8):
        self.sigmas = sigmas
        self.min_readings = min_readings

    def reduce(self, station, readings):
        by_time_of_day = defaultdict(list)
        for time, temperature in readings:
            by_time_of_day[time.hour // 3].append((time, temperature))

        for _, similar in sorted(by_time_of_day.items()):
            if len(similar) < self.min_readings:
                continue
            temperatures = [temperature for _, temperature in similar]
            mean = statistics.fmean(temperatures)
            deviation = statistics.stdev(temperatures)
            for time, temperature in similar:
                if abs(temperature - mean) > self.sigmas * deviation:
                    outlier = {
                        "time": time.isoformat(),
                        "temperature": temperature,
                        "expected": round(mean, 2),
                        "z": round((temperature - mean) / deviation, 2),
                    }
                    yield station, outlier


def temperature_outliers(data: Path, output: Path) -> MapReduce:
    """Temperatures far from what their station usually reads at that time of day."""
    return MapReduce(
        data / "readings", Temperatures(), Outliers(), output, reader=Csv(), writer=JsonLines(key="station")
    )


@dataclass(frozen=True)
class Sample:
    time: int
    machine: str
    state: str
    temp: float
    vibration: float
    kwh: float
    code: str | None

    @classmethod
    def parse(cls, line):
        """Return the line's sample, or raise ValueError or KeyError if it was cut short."""
        time, machine, *pairs = line.split()
        fields = dict(pair.split("=") for pair in pairs)
        # The meter always has two decimals, so anything else has lost digits.
        if len(fields["kwh"].partition(".")[2]) != 2:
            raise ValueError(f"truncated meter reading: {fields['kwh']!r}")
        return cls(
            time=int(time),
            machine=machine,
            state=fields["state"],
            temp=float(fields["temp"]),
            vibration=math.hypot(float(fields["ax"]), float(fields["ay"]), float(fields["az"]) - 1),
            kwh=float(fields["kwh"]),
            code=fields.get("code"),
        )


def meter_readings(_, line):
    try:
        sample = Sample.parse(line)
    except (KeyError, ValueError):
        return
    yield sample.machine, (sample.time, sample.kwh)


def consumption(machine, readings):
    plant, line, _ = machine.split("/")
    used = defaultdict(float)
    for (_, before), (time, after) in pairwise(readings):
        day = datetime.fromtimestamp(time, UTC).date()
        # A meter that went down has started again from zero.
        used[day] += after - before if after >= before else after
    for day, kwh in used.items():
        yield (plant, line, day), kwh


def daily_energy(data: Path, output: Path) -> MapReduce:
    """The energy that each production line used each day, from its machines' meters."""
    machines = MapReduce(data / "telemetry", meter_readings, consumption, sort_values=itemgetter(0))
    return MapReduce(
        machines,
        None,
        lambda _, amounts: round(math.fsum(amounts), 2),
        output,
        writer=Csv(key=("plant", "line", "day"), value="kwh"),
    )


class Samples(Mapper):
    def map(self, _, line):
        try:
            sample = Sample.parse(line)
        except (KeyError, ValueError):
            self.context.count("damaged lines")
        else:
            yield sample.machine, sample


class Breakdowns(Reducer):
    def reduce(self, machine, samples):
        spells = (list(spell) for _, spell in groupby(samples, key=lambda sample: sample.state))
        # A breakdown is reported once it is over, so one that is still going on is left out.
        before = []
        for spell, after in pairwise(spells):
            first = spell[0]
            if first.state == "fault":
                codes = Counter(sample.code for sample in spell if sample.code)
                breakdown = {
                    "started": datetime.fromtimestamp(first.time, UTC).isoformat(),
                    "minutes": round((after[0].time - first.time) / 60, 1),
                    "main_code": codes.most_common(1)[0][0] if codes else None,
                    "peak_temp_before": max((sample.temp for sample in before), default=None),
                    "peak_vibration_before": round(max(s.vibration for s in before), 3) if before else None,
                }
                yield machine, breakdown
            before = spell


def breakdowns(data: Path, output: Path) -> MapReduce:
    """Each machine's breakdowns: when, how long, which code, and how it was running beforehand."""
    return MapReduce(
        data / "telemetry",
        Samples(),
        Breakdowns(),
        output,
        sort_values=lambda sample: sample.time,
        writer=Csv(key="machine"),
    )


JOBS = [daily_weather, wind_rose, temperature_outliers, daily_energy, breakdowns]
