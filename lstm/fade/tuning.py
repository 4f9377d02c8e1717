"""Tuning as the trainer sees it: the prior's weights to start from, and a worker's windows from real cells.

Tests stop at end of life, so only survivors have readings far ahead, and a network that learnt from readings alone
would never reach the threshold. So each record is continued by the prior's forecast from its last reading.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fadecast.lstm.fade.design import Design, past_origins
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.lab import is_finished
from fadecast.lstm.fade.model import Model, shipped_weights
from fadecast.lstm.fade.pool import Observation, SiblingPool
from fadecast.lstm.fade.targets import Outcomes, outcomes_after
from fadecast.lstm.fade.traces import Trace, Traces
from fadecast.lstm.fade.windows import fade_loss
from fadecast.lstm.networks.arrays import Tensor, Weights
from fadecast.lstm.networks.fade import FadeNetwork, Inputs
from fadecast.lstm.training.problem import Windows
from fadecast.schemas.arrays import Floats, Reals

CELLS_PER_LOAD = 64
# Each cell gives this many windows, and fewer in a large fleet, where it is drawn seldom.
MOST_WINDOWS, FEWEST_WINDOWS, FLEET_WINDOWS = 64, 4, 16_000
# Origins take turns among these continuations: -1 is the prior's P10 curve, 0 its median and 1 its P90.
CONTINUATIONS = np.array([-0.9, 0.25, -0.25, 0.9])
# The weight of a target that lies beyond a running cell's record, against one that was measured.
TRUST_IN_CONTINUATION = 0.3
# In spreads of each input. With tens of cells, noise is what stops a network learning them by heart.
NOISE = Inputs(sequence=0.05, context=0.05, siblings=0.0, extra=0.3, curves=1.0)
NOISE_ROWS = 4096
# A window hides this share of its siblings, and now and then all, as a gateway must do without them.
HIDDEN_SHARE, ALONE_SHARE = 0.25, 0.05


@dataclass(frozen=True)
class TuningProblem:
    design: Design
    pool: SiblingPool
    load_histories: Callable[[Sequence[str]], Sequence[CellHistory]]
    """Must pickle, as it is called on the workers."""
    uniforms_per_window: int = 2

    @property
    def network(self) -> FadeNetwork:
        return self.design.network

    @property
    def folds(self) -> Mapping[str, int]:
        return self.design.folds

    def prior_weights(self, seed: int) -> Weights:
        """The prior for every member. A layer that it lacks, as another reader's, starts afresh."""
        weights = self.network.initial_weights(seed)
        for name, values in shipped_weights().items():
            if name in weights and weights[name].shape[1:] == values.shape[1:]:
                weights[name][:] = values
        return weights

    def load(self, cell_ids: Sequence[str]) -> "TuningShard":
        most = int(np.clip(FLEET_WINDOWS // len(self.folds), FEWEST_WINDOWS, MOST_WINDOWS))
        parts, counts = [], []
        for first in range(0, len(cell_ids), CELLS_PER_LOAD):
            wanted = cell_ids[first : first + CELLS_PER_LOAD]
            loaded = {history.cell_id: history for history in self.load_histories(wanted)}
            seen = observe_past([loaded[cell_id] for cell_id in wanted], most, self.pool)
            parts.append(self._windows(seen))
            counts.extend([len(own) for own in seen.readings])
        return TuningShard(parts, np.array(counts))

    def loss(self, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        return fade_loss(self.network, outputs, targets)

    def _windows(self, seen: Observation) -> Windows:
        turn = np.concatenate([np.arange(len(own)) for own in seen.readings])
        measured, continued = recorded_outcomes(seen), continued_outcomes(seen, turn % len(CONTINUATIONS))
        trusted = measured.is_measured | has_finished(seen)[:, None]
        targets = {"outcomes": continued, "weights": np.where(trusted, 1, TRUST_IN_CONTINUATION)}
        inputs = Model({}, self.design, is_tuned=True).inputs(seen)
        return Windows(inputs, {name: values.astype(np.float32) for name, values in targets.items()})


class TuningShard:
    """All the windows of a worker's cells, end to end."""

    def __init__(self, parts: Sequence[Windows], counts: NDArray[np.intp]) -> None:
        self._counts, self._starts = counts, np.cumsum(counts) - counts
        inputs = {name: [getattr(part.inputs, name) for part in parts] for name in Inputs._fields}
        self._inputs = {name: np.concatenate(arrays) for name, arrays in inputs.items() if arrays[0] is not None}
        self._targets = {name: np.concatenate([part.targets[name] for part in parts]) for name in parts[0].targets}
        # The same on every worker, so that a window's noise depends on its uniforms alone.
        random = np.random.default_rng(0)
        self._noise = {
            name: size * random.standard_normal((NOISE_ROWS, *values.shape[1:]), np.float32)
            for name, values in self._inputs.items()
            if (size := getattr(NOISE, name))
        }
        self._hidden = random.random((NOISE_ROWS, self._inputs["siblings"].shape[1])) < HIDDEN_SHARE
        self._hidden[random.random(NOISE_ROWS) < ALONE_SHARE] = True

    def draw(self, member: int, cells: NDArray[np.intp], uniforms: Floats) -> Windows:
        counts = self._counts[cells]
        rows = self._starts[cells] + np.minimum((uniforms[:, 0] * counts).astype(np.intp), counts - 1)
        noise_rows = (uniforms[:, 1] * NOISE_ROWS).astype(np.intp) % NOISE_ROWS
        inputs = {name: values[rows] for name, values in self._inputs.items()}
        for name, noise in self._noise.items():
            inputs[name] += noise[noise_rows]
        inputs["siblings"][self._hidden[noise_rows], 0] = 0
        return Windows(Inputs(**inputs), {name: values[rows] for name, values in self._targets.items()})


def observe_past(histories: Sequence[CellHistory], most: int, pool: SiblingPool) -> Observation:
    return Observation(histories, [past_origins(h, most) for h in histories], pool, rewound=True)


def has_finished(seen: Observation) -> np.ndarray:
    """For each origin, whether its cell's test has since finished."""
    traces = seen.origins.lab.traces
    finished: np.ndarray = is_finished(traces.peak, traces.soh[traces.last])[seen.origins.cells]
    return finished


def recorded_outcomes(seen: Observation) -> Outcomes:
    origins, traces = seen.origins, seen.origins.lab.traces
    return outcomes_after(traces, origins.cells, origins.elapsed, origins.soh, traces.span[origins.cells])


def continued_outcomes(seen: Observation, continuation: NDArray[np.intp]) -> Reals:
    """The targets at each origin, on its cell's record and then one of `CONTINUATIONS`."""
    prior, latest = Model(), Observation.latest(seen.histories, seen.pool)
    continued = []
    for history, ahead, band in zip(seen.histories, *prior.curves(latest, prior.predict(latest)), strict=True):
        ahead, first = np.unique(ahead, return_index=True)
        low, middle, high = band[:, first[1:]]
        elapsed = np.append(history.cycle, history.cycle[-1] + ahead[1:]) - history.cycle[0]
        for side in CONTINUATIONS:
            path = np.minimum.accumulate(middle + abs(side) * ((low if side < 0 else high) - middle))
            continued.append(Trace(elapsed, np.append(history.clean_soh, path)))
    origins, traces = seen.origins, Traces(continued)
    cells = origins.cells * len(CONTINUATIONS) + continuation
    return outcomes_after(traces, cells, origins.elapsed, origins.soh, traces.span[cells]).values
