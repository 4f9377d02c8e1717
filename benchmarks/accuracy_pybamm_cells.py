"""Ages fleets of cells in PyBaMM, each fleet by other mechanisms, and writes their raw logs.

It runs in an environment of its own, and imports nothing of fadecast:
`uv run --no-project --with pybamm --with pandas --with pyarrow benchmarks/accuracy_pybamm_cells.py data/logs`.
The reactions are sped up so that a life takes about 100 cycles. Each cell has its own rate for each mechanism.
"""

import os
import sys
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

os.environ["PYBAMM_DISABLE_TELEMETRY"] = "true"
import pybamm  # type: ignore[import-not-found]

CELLS = 28
# A test stops at whichever of these comes first.
MAX_CYCLES = 600
LAST_SOH = 0.78
SAMPLES_PER_STEP = 60
# The standard deviation, from cell to cell, of the log of each rate.
RATE_SPREAD = 0.4
# A good cycler's noise: on each sample of voltage, and on each cycle's current as a share of it.
NOISE_V = 0.0005
NOISE_OF_CURRENT = 0.0005

SEI_DIFFUSION = "SEI solvent diffusivity [m2.s-1]"
SEI_REACTION = "SEI reaction exchange current density [A.m-2]"
PLATING = "Lithium plating kinetic rate constant [m.s-1]"
NEGATIVE_LOSS = "Negative electrode LAM constant proportional term [s-1]"
POSITIVE_LOSS = "Positive electrode LAM constant proportional term [s-1]"


class FleetSpec(NamedTuple):
    """The chemistry, ageing mechanisms and voltage limits of one simulated fleet."""

    chemistry: str
    parameter_set: str
    """Whatever it lacks of the ageing parameters is taken from OKane2022."""
    options: dict[str, Any]
    """The options of PyBaMM's model that switch the ageing mechanisms on."""
    median_rates: dict[str, float]
    """The median over the cells of each rate that varies, by its name in PyBaMM."""
    top_v: float
    bottom_v: float


WITH_MATERIAL_LOSS = {"SEI": "solvent-diffusion limited", "loss of active material": "stress-driven"}
FLEETS = {
    "pybamm_nmc_plating": FleetSpec(
        "NMC811",
        "OKane2022",
        {"SEI": "solvent-diffusion limited", "lithium plating": "irreversible"},
        {SEI_DIFFUSION: 2.5e-19, PLATING: 1e-10},
        4.2,
        2.5,
    ),
    "pybamm_nmc_cathode_loss": FleetSpec(
        "NMC811", "OKane2022", WITH_MATERIAL_LOSS, {SEI_DIFFUSION: 1e-19, POSITIVE_LOSS: 1.8e-4}, 4.2, 2.5
    ),
    "pybamm_lco_anode_loss": FleetSpec(
        "LCO", "Ai2020", WITH_MATERIAL_LOSS, {SEI_DIFFUSION: 5e-20, NEGATIVE_LOSS: 1.4e-4}, 4.2, 3.0
    ),
    "pybamm_lfp_sei": FleetSpec("LFP", "Prada2013", {"SEI": "reaction limited"}, {SEI_REACTION: 3e-6}, 3.6, 2.0),
}


def build_simulation(fleet: FleetSpec) -> Any:
    """Return a simulation whose ageing rates are inputs, so that it is built once for all cells."""
    parameters = pybamm.ParameterValues(dict(pybamm.ParameterValues("OKane2022").items()))
    parameters.update(dict(pybamm.ParameterValues(fleet.parameter_set).items()))
    parameters.update(dict.fromkeys(fleet.median_rates, "[input]"))
    charge = (f"Charge at C/2 until {fleet.top_v} V", f"Hold at {fleet.top_v} V until C/20", "Rest for 5 minutes")
    discharge = (f"Discharge at 1C until {fleet.bottom_v} V", "Rest for 5 minutes")
    experiment = pybamm.Experiment([charge + discharge] * MAX_CYCLES, termination=f"{100 * LAST_SOH}% capacity")
    return pybamm.Simulation(pybamm.lithium_ion.SPM(fleet.options), parameter_values=parameters, experiment=experiment)


def simulate_cell(simulation: Any, fleet: FleetSpec, random: np.random.Generator) -> pd.DataFrame:
    """Draw one cell's ageing rates, cycle it to the end of its test, and return its raw log."""
    rates = {name: median * random.lognormal(0, RATE_SPREAD) for name, median in fleet.median_rates.items()}
    solution = simulation.solve(inputs=rates)
    steps = []
    for cycle in solution.cycles[1:]:
        gain = random.normal(1, NOISE_OF_CURRENT)
        for step in (step for step in cycle.steps if len(step.t) > 1):
            seconds = np.linspace(step.t[0] + 0.1, step.t[-1], SAMPLES_PER_STEP)
            volts = step["Voltage [V]"](seconds) + random.normal(0, NOISE_V, len(seconds))
            steps.append(np.column_stack([seconds, volts, -gain * step["Current [A]"](seconds)]))
    return pd.DataFrame(np.concatenate(steps), columns=["test_time_second", "voltage_volt", "current_ampere"])


def write_fleet(name: str, fleet: FleetSpec, folder: Path) -> None:
    """Write a folder of logs for each cell, and `cells.csv`."""
    simulation = build_simulation(fleet)
    random = np.random.default_rng(zlib.crc32(name.encode()))
    cell_ids = [f"{name}_{number:02d}" for number in range(CELLS)]
    for cell_id in cell_ids:
        (folder / cell_id).mkdir(parents=True, exist_ok=True)
        simulate_cell(simulation, fleet, random).to_parquet(folder / cell_id / "log.parquet", index=False)
    pd.DataFrame({"cell_id": cell_ids, "chemistry": fleet.chemistry}).to_csv(folder / "cells.csv", index=False)


if __name__ == "__main__":
    for fleet_name, chosen in FLEETS.items():
        write_fleet(fleet_name, chosen, Path(sys.argv[1]) / fleet_name)
