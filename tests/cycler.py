"""A small, exact cycler for ingest's tests: it runs a cell, and exports the log in each vendor's manner."""

import io
import zipfile
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fadecast.infra.storage import Location
from fadecast.jobs.ingest.in_memory import load_in_memory
from fadecast.jobs.ingest.inbox.listing import list_location
from fadecast.schemas.settings import load_settings

STATE_OF_CHARGE = (0, 0.03, 0.1, 0.4, 0.8, 1)
OPEN_CIRCUIT_V = (3.0, 3.3, 3.5, 3.7, 4.0, 4.2)


@dataclass(frozen=True)
class Cycle:
    capacity_ah: float
    rate: float = 1.0
    depth: float = 1.0
    charged: bool = True
    temperature_c: float = 25.0
    pause_s: float = 0.0


def fading(count=6, first_ah=2.0, loss=0.01, **changed):
    """`c3={"rate": 0.1}` changes the third cycle."""
    return [replace(Cycle(first_ah * (1 - loss * n)), **changed.get(f"c{n + 1}", {})) for n in range(count)]


def run(cycles, start="2024-05-14 09:30", interval_s=120, first_row_s=1, amps=2.0, seed=0, charge_state=0.0):
    """One row per sample. `charged` and `discharged` count from the start of the test."""
    steps, now, state = [], 0.0, charge_state
    for number, cycle in enumerate(cycles, 1):
        now += cycle.pause_s
        hours = cycle.capacity_ah / amps
        plan = [("C", amps, (1 - state) * hours * 3600, state, 1), ("R", 0, 600, 1, 1)] if cycle.charged else []
        top = 1 if cycle.charged else state
        state = max(0, top - cycle.depth)
        plan += [("D", -amps * cycle.rate, (top - state) * hours * 3600 / cycle.rate, top, state)]
        for step, (mode, current, seconds, begin, end) in enumerate([*plan, ("R", 0, 600, state, state)], 1):
            seconds = round(seconds)
            times = np.unique([min(first_row_s, seconds), *np.arange(interval_s, seconds, interval_s), seconds])
            soc = begin + (end - begin) * times / seconds
            polarisation = 0.04 * current / amps * np.minimum(1, 30 * soc if current < 0 else 20 * (1 - soc))
            relaxation = (mode == "R") * (0.5 - soc) * (0.06 + 0.04 * times / seconds)
            voltage = np.interp(soc, STATE_OF_CHARGE, OPEN_CIRCUIT_V) + polarisation + relaxation
            fixed = {"cycle": number, "step": step, "state": mode, "current": current, "celsius": cycle.temperature_c}
            steps.append(pd.DataFrame({"time": now + times, "step_time": times, "voltage": voltage, **fixed}))
            now += seconds
    log = pd.concat(steps, ignore_index=True)
    moved = log.current * np.minimum(log.time.diff().fillna(log.time[0]), log.step_time) / 3600
    noise = np.random.default_rng(seed).standard_normal((2, len(log)))
    return log.assign(
        clock=pd.Timestamp(start) + pd.to_timedelta(log.time, unit="s"),
        charged=moved.clip(lower=0).cumsum(),
        discharged=-moved.clip(upper=0).cumsum() + 0.0,
        current=(log.current * (1 + 1e-4 * noise[0])).round(6),
        voltage=(log.voltage + 2e-4 * noise[1]).round(4),
    )


def resetting_counter(log, counter, *keys):
    """A counter that resets whenever one of the `keys` changes."""
    rises = log[counter].diff().fillna(log[counter].iloc[0])
    return rises.groupby([log[key] for key in keys]).cumsum().round(6)


def format_as_clock(seconds):
    return [f"{s // 3600:02.0f}:{s // 60 % 60:02.0f}:{s % 60:02.0f}" for s in seconds]


def bdf(log):
    unix = (log.clock - pd.Timestamp("1970-01-01")).dt.total_seconds()
    columns = {"test_time_second": log.time, "voltage_volt": log.voltage, "current_ampere": log.current}
    return pd.DataFrame({**columns, "cycle_count": log.cycle, "unix_time_second": unix})


def plain(log):
    return pd.DataFrame({"Time (s)": log.time, "Current (A)": log.current, "Voltage (V)": log.voltage})


def clocked(log, layout="%Y-%m-%d %H:%M:%S"):
    return plain(log).rename(columns={"Time (s)": "Timestamp"}).assign(Timestamp=log.clock.dt.strftime(layout))


def arbin(log):
    return pd.DataFrame(
        {
            "Data_Point": log.index + 1,
            "Test_Time(s)": log.time,
            "Date_Time": log.clock.dt.strftime("%m/%d/%Y %H:%M:%S"),
            "Step_Index": log.step,
            "Cycle_Index": log.cycle,
            "Current(A)": log.current,
            "Voltage(V)": log.voltage,
            "Charge_Capacity(Ah)": log.charged.round(6),
            "Discharge_Capacity(Ah)": log.discharged.round(6),
        }
    )


def maccor(log):
    return pd.DataFrame(
        {
            "Rec#": log.index + 1,
            "Cyc#": log.cycle - 1,
            "Step": log.step,
            "Test (Sec)": log.time,
            "Amp-hr": (
                resetting_counter(log, "charged", "cycle", "step")
                + resetting_counter(log, "discharged", "cycle", "step")
            ).round(6),
            "Amps": log.current.abs(),
            "Volts": log.voltage,
            "State": log.state,
            "DPt Time": log.clock.dt.strftime("%m/%d/%Y %I:%M:%S %p"),
        }
    )


def neware(log):
    return pd.DataFrame(
        {
            "DataPoint": log.index + 1,
            "Cycle Index": log.cycle,
            "Step Type": log.state.map({"C": "CC Chg", "D": "CC DChg", "R": "Rest"}),
            "Time": format_as_clock(log.step_time),
            "Total Time": format_as_clock(log.time),
            "Current(mA)": (log.current * 1000).round(3),
            "Voltage(V)": log.voltage,
            "Chg. Cap.(mAh)": (resetting_counter(log, "charged", "cycle", "step") * 1000).round(3),
            "DChg. Cap.(mAh)": (resetting_counter(log, "discharged", "cycle", "step") * 1000).round(3),
        }
    )


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def write(folder, files):
    """Each value is bytes, text, or a table to save as CSV."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        text = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def load(path, settings):
    return load_in_memory(list_location(Location(str(path)), settings), settings)


class LoadedInbox:
    """An inbox of `files`, read without Spark."""

    def __init__(self, scratch, files, **ingest):
        settings = load_settings(scratch / "home", {})
        settings = settings.model_copy(update={"ingest": type(settings.ingest)(**ingest)})
        tables = load(write(scratch / "inbox", files), settings).tables()
        self.files = {row["path"]: row for row in tables.files.to_pylist()}
        self.cells = {row["cell_id"]: row for row in tables.cells.to_pylist()}
        self.cycles, self.curves = tables.cycles.to_pylist(), tables.discharge_curves.to_pylist()
        self.incremental_capacity = tables.incremental_capacity.to_pandas()
        self.findings = {row["code"]: row for row in tables.findings.to_pylist()}

    def column(self, name):
        return [cycle[name] for cycle in self.cycles]

    @property
    def full_ah(self):
        return [cycle["discharge_capacity_ah"] for cycle in self.cycles if cycle["kind"] != "partial"]

    @property
    def refusal(self):
        (reason,) = {row["reason"] for row in self.files.values() if row["status"] == "refused"}
        return reason
