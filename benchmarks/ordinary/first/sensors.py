"""Jobs on weather stations' readings and factory machines' telemetry."""

import logging
import math
import statistics
from collections import deque, namedtuple
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from mapreduce import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv, JsonLines
from mapreduce.reducers import Aggregate, Count, Max, Mean

log = logging.getLogger(__name__)

MISSING = -999
COMPASS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"]


def to_float(value, default=None):
    try:
        return float(value)
    except (TypeError, ValueError):
        return default


class DailyTemperatureMapper(Mapper):
    def map(self, path, row):
        temperature = to_float(row["temperature"])
        if temperature is None or temperature == MISSING:
            self.context.count("missing_temperature")
            return
        day = row["timestamp"].split("T")[0]
        yield (row["station"], day), temperature


class DailyTemperatureReducer(Reducer):
    def reduce(self, key, temps):
        return {
            "readings": len(temps),
            "min": min(temps),
            "max": max(temps),
            "mean": round(statistics.mean(temps), 2),
            "stdev": round(statistics.stdev(temps), 2) if len(temps) > 1 else 0.0,
        }


def daily_temperature(data: Path, output: Path) -> MapReduce:
    """Summarize each station's temperatures for each day."""
    return MapReduce(
        data / "readings",
        DailyTemperatureMapper(),
        DailyTemperatureReducer(),
        output,
        reader=Csv(),
        writer=Csv(key=("station", "day")),
    )


def dew_point(celsius: float, humidity: float) -> float:
    """Return the dew point by the Magnus formula."""
    a, b = 17.62, 243.12
    gamma = math.log(humidity / 100.0) + a * celsius / (b + celsius)
    return b * gamma / (a - gamma)


def conditions_by_wind(_, row):
    if row["status"] == "FAULT":
        return
    sector = COMPASS[int((int(row["wind_dir"]) + 22.5) // 45) % 8]
    temperature, humidity = to_float(row["temperature"]), to_float(row["humidity"])
    dew = None
    if temperature is not None and humidity:
        dew = round(dew_point(temperature, humidity), 2)
    yield (row["site"], sector), {"kmh": float(row["wind_speed"]) * 3.6, "dew_point": dew}


def wind_rose(data: Path, output: Path) -> MapReduce:
    """Report each site's wind speed and dew point by the direction of the wind."""
    summary = Aggregate(n=Count(), mean_kmh=Mean("kmh"), max_kmh=Max("kmh"), dew_point=Mean("dew_point"))
    return MapReduce(
        data / "readings", conditions_by_wind, summary, output, reader=Csv(), writer=Csv(key=("site", "from"))
    )


class PressureMapper(Mapper):
    def map(self, number, line):
        if line.startswith("timestamp"):
            return
        cols = line.split(",")
        if cols[-1] != "FAULT":
            yield cols[1], (datetime.fromisoformat(cols[0]), float(cols[5]))


class SpikeDetector(Reducer):
    def __init__(self, window=20, threshold=3.5):
        self.window = window
        self.threshold = threshold

    def reduce(self, station, readings):
        recent = deque(maxlen=self.window)
        for when, pressure in sorted(readings, key=lambda r: r[0]):
            if len(recent) == self.window:
                mean = sum(recent) / len(recent)
                std = math.sqrt(sum((x - mean) ** 2 for x in recent) / len(recent))
                if std > 0 and abs(pressure - mean) / std > self.threshold:
                    self.context.count("spikes")
                    yield station, f"{when:%Y-%m-%d %H:%M} {pressure:.1f} hPa, expected {mean:.1f}"
            recent.append(pressure)


def pressure_spikes(data: Path, output: Path) -> MapReduce:
    """Flag the pressures that lie far from their station's rolling mean."""
    return MapReduce(data / "readings", PressureMapper(), SpikeDetector(), output)


Sample = namedtuple("Sample", "time machine state temp ax ay az kwh")


def parse_sample(line: str) -> Sample:
    timestamp, machine, *rest = line.split()
    fields = dict(field.split("=") for field in rest)
    numbers = [float(fields[name]) for name in ("temp", "ax", "ay", "az", "kwh")]
    return Sample(int(timestamp), machine, fields["state"], *numbers)


class VibrationMapper(Mapper):
    def map(self, number, line):
        try:
            sample = parse_sample(line)
        except (KeyError, ValueError) as error:
            log.debug("Skipping line %d: %r", number, error)
            self.context.count("bad_samples")
            return
        if sample.state != "run":
            return
        hour = datetime.fromtimestamp(sample.time, tz=UTC).hour
        if 6 <= hour < 14:
            shift = "early"
        elif 14 <= hour < 22:
            shift = "late"
        else:
            shift = "night"
        # Gravity adds 1 g to the vertical axis.
        magnitude = math.sqrt(sample.ax**2 + sample.ay**2 + (sample.az - 1) ** 2)
        yield (sample.machine, shift), magnitude


def vibration_levels(key, magnitudes):
    rms = math.sqrt(sum(m * m for m in magnitudes) / len(magnitudes))
    peak = max(magnitudes)
    return {"rms": round(rms, 4), "peak": round(peak, 4), "inspect": rms > 0.5 or peak > 1.5}


def vibration_by_shift(data: Path, output: Path) -> MapReduce:
    """Measure each running machine's vibration by shift, and mark those to inspect."""
    writer = JsonLines(key=("machine", "shift"))
    return MapReduce(data / "telemetry", VibrationMapper(), vibration_levels, output, writer=writer)


class StateMapper(Mapper):
    def map(self, number, line):
        parts = line.split(" ")
        fields = {}
        for part in parts[2:]:
            name, _, value = part.partition("=")
            fields[name] = value
        if not fields.get("kwh"):
            self.context.count("incomplete")
            return
        yield parts[1], (int(parts[0]), fields["state"], float(fields["kwh"]))


class UptimeReducer(Reducer):
    def reduce(self, machine, samples):
        samples = sorted(samples, key=itemgetter(0))
        seconds = {"run": 0, "idle": 0, "fault": 0}
        energy = 0.0
        for i in range(1, len(samples)):
            prev_time, prev_state, prev_kwh = samples[i - 1]
            time, _, kwh = samples[i]
            seconds[prev_state] += time - prev_time
            if kwh >= prev_kwh:
                energy += kwh - prev_kwh
            else:
                self.context.count("meter_resets")
        total = sum(seconds.values())
        if total == 0:
            return None
        faults = sum(1 for state, _ in groupby(samples, key=itemgetter(1)) if state == "fault")
        return {
            "uptime_pct": round(100 * seconds["run"] / total, 1),
            "faults": faults,
            "mtbf_hours": round(seconds["run"] / 3600 / faults, 1) if faults else None,
            "kwh": round(energy, 1),
        }


def machine_uptime(data: Path, output: Path) -> MapReduce:
    """Report each machine's uptime, time between faults and use of energy."""
    return MapReduce(data / "telemetry", StateMapper(), UptimeReducer(), output, writer=Csv(key="machine"))


JOBS = [daily_temperature, wind_rose, pressure_spikes, vibration_by_shift, machine_uptime]
