"""Jobs on the weather stations' readings and the factory machines' telemetry."""

import math
import statistics
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter
from pathlib import Path

from mapreduce import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv, JsonLines
from mapreduce.reducers import Aggregate, Count, Max, Mean, Min

COMPASS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"]
WIND_LIMITS = [1.6, 5.5, 10.8]
WIND_BANDS = ["calm", "light", "fresh", "strong"]
FLAT_BATTERY_VOLTS = 3.3


def to_float(text):
    try:
        return float(text)
    except ValueError:
        return None


def dew_point(temperature, humidity):
    """The Magnus approximation, in °C."""
    gamma = math.log(humidity / 100) + 17.62 * temperature / (243.12 + temperature)
    return 243.12 * gamma / (17.62 - gamma)


class DailyWeather(Mapper):
    def map(self, _, row):
        temperature = to_float(row["temperature"])
        if row["status"] == "FAULT" or temperature is None:
            self.context.count("unusable readings")
            return
        humidity = to_float(row["humidity"])
        reading = {
            "temperature": temperature,
            "dew_point": dew_point(temperature, humidity) if humidity else None,
            "wind": float(row["wind_speed"]),
        }
        yield (row["site"], row["timestamp"][:10]), reading


def daily_climate(data: Path, output: Path) -> MapReduce:
    """Each site's daily temperature range, mean dew point and strongest wind."""
    summary = Aggregate(
        readings=Count(),
        low=Min("temperature"),
        high=Max("temperature"),
        mean=Mean("temperature"),
        dew_point=Mean("dew_point"),
        max_wind=Max("wind"),
    )
    return MapReduce(
        data / "readings", DailyWeather(), summary, output, reader=Csv(), writer=Csv(key=("site", "day"))
    )


def wind_sector(_, row):
    direction = COMPASS[round(row["wind_dir"] / 45) % len(COMPASS)]
    band = WIND_BANDS[bisect_right(WIND_LIMITS, row["wind_speed"])]
    yield row["site"], (direction, band)


def wind_shares(site, observations):
    counts = Counter(observations)
    for direction in COMPASS:
        shares = {band: round(100 * counts[direction, band] / len(observations), 2) for band in WIND_BANDS}
        yield (site, direction), shares


def wind_rose(data: Path, output: Path) -> MapReduce:
    """The percentage of each site's readings in each wind direction and strength."""
    return MapReduce(
        data / "readings",
        wind_sector,
        wind_shares,
        output,
        reader=Csv(types={"wind_speed": float, "wind_dir": int}),
        writer=Csv(key=("site", "direction")),
    )


def battery_levels(_, row):
    yield row["station"], (datetime.fromisoformat(row["timestamp"]), float(row["battery"]))


def forecast_battery(station, levels):
    if len(levels) < 10:
        return None
    start = min(time for time, _ in levels)
    days = [(time - start) / timedelta(days=1) for time, _ in levels]
    volts = [level for _, level in levels]
    slope, intercept = statistics.linear_regression(days, volts)
    replace_by = None
    if slope < -0.001:
        replace_by = (start + timedelta(days=(FLAT_BATTERY_VOLTS - intercept) / slope)).date()
    return {"volts": max(levels)[1], "millivolts_per_day": round(slope * 1000, 1), "replace_by": replace_by}


def battery_forecast(data: Path, output: Path) -> MapReduce:
    """Fit a line to each station's battery voltage, and say when it will need replacing."""
    return MapReduce(
        data / "readings",
        battery_levels,
        forecast_battery,
        output,
        reader=Csv(),
        writer=JsonLines(key="station"),
    )


@dataclass
class Sample:
    time: int
    state: str
    temp: float
    kwh: float
    code: str | None = None


class Samples(Mapper):
    def map(self, _, line):
        try:
            time, machine, *rest = line.split()
            fields = dict(field.split("=") for field in rest)
            sample = Sample(
                int(time), fields["state"], float(fields["temp"]), float(fields["kwh"]), fields.get("code")
            )
        except (KeyError, ValueError):
            self.context.count("truncated lines")
            return
        yield machine, sample


class Outages(Reducer):
    def reduce(self, machine, samples):
        spells = [(state, list(spell)) for state, spell in groupby(samples, key=attrgetter("state"))]
        for (state, spell), (_, following) in pairwise(spells):
            if state != "fault":
                continue
            start = datetime.fromtimestamp(spell[0].time, UTC)
            outage = {
                "start": start.isoformat(),
                "minutes": round((following[0].time - spell[0].time) / 60, 1),
                "codes": sorted({sample.code for sample in spell if sample.code}),
                "peak_temp": max(sample.temp for sample in spell),
            }
            yield machine, outage


def machine_outages(data: Path, output: Path) -> MapReduce:
    """Every fault that a machine recovered from, with its length and error codes."""
    return MapReduce(
        data / "telemetry",
        Samples(),
        Outages(),
        output,
        sort_values=attrgetter("time"),
        writer=JsonLines(key="machine"),
    )


def meter_readings(_, line):
    fields = line.split()
    # The meter has two decimals. Anything shorter was cut off, and would look like a reset.
    if len(fields) < 9 or fields[8][-3:-2] != ".":
        return
    yield fields[1], (int(fields[0]), float(fields[8].removeprefix("kwh=")))


def shift_of(hour):
    if 6 <= hour < 14:
        return "early"
    if 14 <= hour < 22:
        return "late"
    return "night"


def consumption(machine, readings):
    plant, line, name = machine.split("/")
    used = Counter()
    for (_, before), (time, after) in pairwise(sorted(readings, key=itemgetter(0))):
        when = datetime.fromtimestamp(time, UTC)
        working_day = (when - timedelta(hours=6)).date()
        # A meter that has gone down was reset, so all that it shows is new.
        used[working_day, shift_of(when.hour)] += after - before if after >= before else after
    for (day, shift), kwh in used.items():
        yield (plant, line, day, shift), (name, kwh)


def line_total(key, machines):
    hungriest, _ = max(machines, key=itemgetter(1))
    return {"kwh": round(math.fsum(kwh for _, kwh in machines), 2), "hungriest_machine": hungriest}


def energy_by_shift(data: Path, output: Path) -> MapReduce:
    """The energy that each production line used in each shift, allowing for meter resets."""
    per_machine = MapReduce(data / "telemetry", meter_readings, consumption)
    return MapReduce(per_machine, None, line_total, output, writer=Csv(key=("plant", "line", "day", "shift")))


JOBS = [daily_climate, wind_rose, battery_forecast, machine_outages, energy_by_shift]
