"""Groups a fleet's cells into kinds, and fits a circuit to a sample of each kind's logs.

A kind is one chemistry and about one capacity. A stretch is a part of a cell's raw log that fits in memory.
"""

import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import median
from typing import NamedTuple

import numpy as np

from fadecast.jobs.lake import TableReader
from fadecast.jobs.state.fleet import LoggedFleet
from fadecast.jobs.state.streams import shuffle_usable
from fadecast.jobs.state.stretches import Stretch, read_logs
from fadecast.lstm.state.circuit import Circuit, Kind
from fadecast.lstm.state.fitting import fit_circuit
from fadecast.lstm.state.log import Log

# A circuit has a few thousand parameters, and this many samples determine them.
MAX_CIRCUIT_ROWS = 600_000
MAX_CIRCUIT_STRETCHES = 64
# Without `cells.csv`, the top voltage tells titanate, iron phosphate and the layered oxides apart.
TOP_VOLTAGE_BOUNDS_V = (3.0, 3.85)
# The load counts as changing where it moves by this C-rate within this time.
LOAD_CHANGE_C_RATE = 0.05
LOAD_CHANGE_WITHIN_S = 10


class KindSample(NamedTuple):
    """A kind of cell (one chemistry and size), with the log segments to which its equivalent circuit is fitted."""

    kind: Kind
    stretches: list[Stretch]


class FittedKind(NamedTuple):
    """A kind's circuit, and how often the load changes in the logs that it was fitted to."""

    circuit: Circuit
    load_changes: int


class _GroupKey(NamedTuple):
    """What cells must have in common to get one circuit.

    Where `cells.csv` does not declare a cell's kind, its measured capacity and top voltage are used, in coarse classes.
    """

    kind: Kind
    size_class: int | None
    """The measured capacity as a whole power of 2, if none is declared."""
    voltage_class: int
    """How many of `TOP_VOLTAGE_BOUNDS_V` the top voltage exceeds, if nothing is declared."""

    def matches(self, other: "_GroupKey") -> bool:
        """Return whether cells with these two keys are alike enough to share one equivalent circuit.

        They need the same chemistry and about the same declared capacity. Cells that declare no capacity must have the
        same measured one, to the nearest power of 2. Cells that declare neither must also have the same range of top
        voltage.
        """
        has_same_classes = (self.size_class, self.voltage_class) == (other.size_class, other.voltage_class)
        return has_same_classes and self.kind.is_like(other.kind)


def sample_kinds(fleet: LoggedFleet, steps: TableReader) -> list[KindSample]:
    """Group the fleet's cells by chemistry and size, and return a random, bounded sample of each group's log segments.

    `steps` reads the table of the cyclers' schedule steps, which gives the top voltage of undeclared cells. A group
    without a segment that is long enough to learn from is left out.
    """
    undeclared = [cell_id for cell_id, stretches in fleet.stretches.items() if stretches[0].kind == Kind(None, None)]
    top_voltages_v = _top_voltages_v(steps, undeclared)
    groups: dict[_GroupKey, list[Stretch]] = {}
    for cell_id, stretches in fleet.stretches.items():
        kind = stretches[0].kind
        measured_ah = fleet.cells[cell_id]["nominal_capacity_ah"]
        size_class = round(math.log2(measured_ah)) if measured_ah and not kind.nominal_capacity_ah else None
        voltage_class = int(np.searchsorted(TOP_VOLTAGE_BOUNDS_V, top_voltages_v.get(cell_id, 0)))
        cell_key = _GroupKey(kind, size_class, voltage_class)
        group_key = next((key for key in groups if key.matches(cell_key)), cell_key)
        groups.setdefault(group_key, []).extend(stretches)
    samples = [KindSample(key.kind, _limit_sample(shuffle_usable(stretches))) for key, stretches in groups.items()]
    return [sample for sample in samples if sample.stretches]


def fit_kinds(measurements: TableReader, samples: Sequence[KindSample]) -> list[FittedKind]:
    """Fit an equivalent circuit to the sampled logs of each kind of cell. This runs in a Spark task."""
    return [_fit_kind(measurements, sample) for sample in samples]


def _fit_kind(measurements: TableReader, sample: KindSample) -> FittedKind:
    """Read the sampled logs of one kind of cell, and fit its equivalent circuit.

    Its nominal capacity is the median of those declared.
    """
    kind, stretches = sample
    logs = [log for _, log in read_logs(measurements, sorted(stretches, key=lambda stretch: stretch.cell_id))]
    if kind.nominal_capacity_ah:
        capacities_ah = [stretch.kind.nominal_capacity_ah or 0 for stretch in stretches]
        kind = kind._replace(nominal_capacity_ah=median(capacities_ah))
    circuit = fit_circuit(kind, logs)
    return FittedKind(circuit, sum(_count_load_changes(log, circuit.capacity_ah) for log in logs))


def _count_load_changes(log: Log, capacity_ah: float) -> int:
    """Return how often the log's current changes abruptly."""
    is_large = np.abs(np.diff(log.current_a)) > LOAD_CHANGE_C_RATE * capacity_ah
    return int(np.sum(is_large & (log.interval_s[1:] <= LOAD_CHANGE_WITHIN_S)))


def _limit_sample(stretches: list[Stretch]) -> list[Stretch]:
    """Return the first few log segments, to limit the work of fitting one equivalent circuit.

    They end with the one that takes them past `MAX_CIRCUIT_ROWS` samples, or past `MAX_CIRCUIT_STRETCHES` in number.
    """
    running_rows = accumulate(stretch.rows for stretch in stretches[:MAX_CIRCUIT_STRETCHES])
    within_limits = sum(rows <= MAX_CIRCUIT_ROWS for rows in running_rows)
    return stretches[: within_limits + 1]


def _top_voltages_v(steps: TableReader, cell_ids: Sequence[str]) -> dict[str, float]:
    """Return the highest voltage that each of these cells has in the table `steps`."""
    top_v: dict[str, float] = {}
    for part in steps.parts_matching("cell_id", cell_ids, ["cell_id", "start_v", "limit_v"]):
        for row in part.group_by("cell_id").aggregate([("start_v", "max"), ("limit_v", "max")]).to_pylist():
            cell_id = row["cell_id"]
            top_v[cell_id] = max(top_v.get(cell_id, 0), row["start_v_max"] or 0, row["limit_v_max"] or 0)
    return top_v
