"""A cell under a whole test schedule, followed closely and then logged as sparsely as a lab might."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tests import cycler
from tests.cycler import resetting_counter

TICK_S, AMPS = 5, 2.0
OPEN_CIRCUIT = {
    "nmc": (cycler.STATE_OF_CHARGE, cycler.OPEN_CIRCUIT_V),
    "lfp": ((0, 0.03, 0.1, 0.7, 0.98, 1), (2.3, 3.0, 3.2, 3.3, 3.35, 3.56)),
}
FEATURES = ("hold", "rests", "check-up", "braking", "pulses", "dies", "arrives part full", "stored", "tripped charge")


@dataclass
class Schedule:
    """Runs steps on a cell, and remembers what each full discharge gave."""

    chemistry: str
    state: float
    capacity_ah: float = 2.0
    cycle: int = 1
    steps: list = field(default_factory=list)
    full_ah: list = field(default_factory=list)

    def run(self, number, currents):
        soc = self.state + np.cumsum(currents) * TICK_S / 3600 / self.capacity_ah
        self.state = soc[-1]
        volts = np.interp(soc, *OPEN_CIRCUIT[self.chemistry]) + 0.02 * currents * np.clip(20 * (1 - soc), 0, 1)
        mode = np.array(["D", "R", "C"])[np.sign(currents).astype(int) + 1]
        columns = {"cycle": self.cycle, "step": number, "current": currents, "voltage": volts, "state": mode}
        self.steps.append(pd.DataFrame({"step_time": TICK_S * np.arange(1.0, len(soc) + 1), **columns}))

    def go_to(self, number, state, pattern):
        """Repeats the currents of `pattern` until the cell reaches `state`, and trims them to end there exactly."""
        wanted = (state - self.state) * self.capacity_ah * 3600 / TICK_S
        currents = np.resize(np.array(pattern, float), int(wanted / np.mean(pattern)) + len(pattern) + 1)
        currents = currents[: np.argmax(np.cumsum(currents) / wanted >= 1) + 1]
        self.run(number, currents * wanted / currents.sum())

    def hold(self, number):
        """Fills the cell with a current that decays to a twentieth."""
        wanted = (1 - self.state) * self.capacity_ah * 3600 / TICK_S
        decay = np.geomspace(1, 0.05, max(2, round(wanted / AMPS / 0.32)))
        self.run(number, decay * wanted / decay.sum())


def simulate(features, chemistry="nmc"):
    """A row every five seconds, as `cycler.run` gives them, and the capacities of the full discharges."""
    cell = Schedule(chemistry, 0.3 if "arrives part full" in features else 0.0)

    def rest(number):
        if "rests" in features:
            cell.run(number, np.zeros(120))

    capacities = [2.0 - 0.023 * n for n in range(7)] + ([0.9, 0.04, 0.02] if "dies" in features else [])
    if cell.state:
        cell.go_to(9, 0, [-AMPS])
        rest(10)
    for cell.cycle, cell.capacity_ah in enumerate(capacities, 1):
        tripped = cell.cycle == 5 and "tripped charge" in features
        stored = cell.cycle == len(capacities) and "stored" in features
        cell.go_to(1, 0.3 if tripped else 0.9 if "hold" in features else 1, [AMPS])
        if "hold" in features and not tripped:
            cell.hold(2)
        rest(3)
        if "pulses" in features and cell.cycle == 2:
            cell.run(4, np.full(2, -3 * AMPS))
            cell.run(5, np.full(2, 3 * AMPS))
        is_driven = "braking" in features and cell.capacity_ah > 1
        pattern = [-3.0] * 14 + [0] * 3 + [1.5] * 6 + [-1.0] * 8 if is_driven else [-AMPS]
        cell.go_to(6, 0.6 if stored else 0, [-AMPS / 8] if cell.cycle == 3 and "check-up" in features else pattern)
        cell.full_ah += [] if tripped or stored else [cell.capacity_ah]
        rest(7)
    cell.run(8, np.zeros(120))
    log = pd.concat(cell.steps, ignore_index=True)
    time, moved = TICK_S * (log.index + 1.0), log.current * TICK_S / 3600
    return log.assign(
        time=time,
        clock=pd.Timestamp("2024-05-14 09:30") + pd.to_timedelta(time, unit="s"),
        charged=moved.clip(lower=0).cumsum(),
        discharged=-moved.clip(upper=0).cumsum() + 0.0,
        current=log.current.round(6),
        voltage=log.voltage.round(4),
    ), cell.full_ah


def logged(log, sampling, interval_s):
    """The rows that a cycler keeps."""
    is_first = log.step_time == TICK_S
    is_last = is_first.shift(-1, fill_value=True)
    changes = log.current.diff().abs() > 0.4
    rows = {
        "at changes too": is_first
        | is_last
        | changes
        | changes.shift(-1, fill_value=False)
        | (log.step_time % interval_s == 0),
        "by the clock": log.time % interval_s == 0,
        "step ends": is_last,
        "step starts": is_first,
    }
    return rows[sampling]


def _with_steps(log):
    columns = {"Step_Time(s)": log.step_time, "Step_Index": log.step}
    return cycler.plain(log).assign(**columns)


def _arbin_by_cycle(log):
    counters = {name: resetting_counter(log, name, "cycle") for name in ("charged", "discharged")}
    return cycler.arbin(log.assign(**counters)).assign(**{"Step_Time(s)": log.step_time})


LAYOUTS = {
    "counters run on": cycler.arbin,
    "counters reset each cycle": _arbin_by_cycle,
    "one counter": lambda log: cycler.maccor(log).assign(**{"Step (Sec)": log.step_time}),
    "counters reset each step": cycler.neware,
    "a balance": lambda log: _with_steps(log).assign(**{"(Q-Qo)/mA.h": (log.charged - log.discharged) * 1000}),
    "step times": _with_steps,
    "bdf": cycler.bdf,
    "plain": cycler.plain,
}
SAMPLINGS = ("at changes too", "by the clock", "step ends", "step starts")
