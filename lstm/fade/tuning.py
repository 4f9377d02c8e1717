"""Fine-tuning of the prior on a lab's cells, as a problem for the trainer: the starting weights, and the windows.

Tests stop at end of life, so only survivors have readings far ahead, and a network that learnt from readings alone
would never reach the threshold. So each record is continued by the prior's forecast from its last reading.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fadecast.lstm.fade.batch import OriginBatch
from fadecast.lstm.fade.model import PRIOR_NETWORK, FadeModel, shipped_weights
from fadecast.lstm.fade.pool import HistoryLoader, SiblingPool
from fadecast.lstm.fade.spec import ModelSpec
from fadecast.lstm.fade.targets import outcomes_after, recorded_outcomes
from fadecast.lstm.fade.traces import Trace, Traces
from fadecast.lstm.fade.windows import fade_loss
from fadecast.lstm.networks.arrays import Tensor, Weights
from fadecast.lstm.networks.fade import FadeNetwork, Inputs
from fadecast.lstm.training.problem import Windows
from fadecast.schemas.arrays import Floats, Reals

CELLS_PER_LOAD = 64
# The cells share this many windows, within limits for each. In a large fleet a cell is drawn seldom, and needs few.
FLEET_WINDOWS = 16_000
MIN_WINDOWS_PER_CELL, MAX_WINDOWS_PER_CELL = 4, 64
# A cell's origins take turns among these continuations: -1 is the prior's P10 curve, 0 its median and 1 its P90.
CONTINUATIONS = np.array([-0.9, 0.25, -0.25, 0.9])
# The weight of a target that lies beyond a running cell's record, against one that was measured.
CONTINUATION_WEIGHT = 0.3
# The noise that is added to each input, in its spreads. With tens of cells, it stops the network memorising them.
INPUT_NOISE = Inputs(sequence=0.05, context=0.05, siblings=0.0, extra=0.3, curves=1.0)
# Noise and dropout are drawn once, in this many variants.
AUGMENTATIONS = 4096
# A window drops this share of its siblings. Some drop all, since a gateway must do without them.
SIBLING_DROPOUT, NO_SIBLINGS_SHARE = 0.25, 0.05


@dataclass(frozen=True)
class TuningProblem:
    """The trainer's `Problem` of tuning the prior on a lab's cells."""

    spec: ModelSpec
    pool: SiblingPool
    load_histories: HistoryLoader
    """Must be picklable, as it is called on the workers."""
    uniforms_per_window: int = 2
    """One picks the origin, and one the augmentation."""

    @property
    def network(self) -> FadeNetwork:
        """The architecture to train."""
        return self.spec.network

    @property
    def folds(self) -> Mapping[str, int]:
        """The fold of each training cell, by its id."""
        return self.spec.folds

    def prior_weights(self, seed: int) -> Weights:
        """Return starting weights in which the ensemble's members are copies of the prior's members, taken in turn.

        A layer that the prior lacks, or has in another size, is initialised from `seed`.
        """
        weights = self.network.initial_weights(seed)
        prior_members = np.arange(self.network.members) % PRIOR_NETWORK.members
        for name, values in shipped_weights().items():
            if name in weights and weights[name].shape[1:] == values.shape[1:]:
                weights[name][:] = values[prior_members]
        return weights

    def load(self, cell_ids: Sequence[str]) -> "TuningShard":
        """Load these cells, and compute all their training windows."""
        max_origins = int(np.clip(FLEET_WINDOWS // len(self.folds), MIN_WINDOWS_PER_CELL, MAX_WINDOWS_PER_CELL))
        parts, window_counts = [], []
        for first in range(0, len(cell_ids), CELLS_PER_LOAD):
            wanted = cell_ids[first : first + CELLS_PER_LOAD]
            loaded = {history.cell_id: history for history in self.load_histories(wanted)}
            batch = OriginBatch.past([loaded[cell_id] for cell_id in wanted], max_origins, self.pool)
            parts.append(self._windows(batch))
            window_counts.extend(batch.origin_counts)
        return TuningShard(parts, np.array(window_counts))

    def loss(self, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        """Return the weighted pinball loss of each window, as [windows], from the network's [windows, outputs]."""
        return fade_loss(self.network, outputs, targets)

    def _windows(self, batch: OriginBatch) -> Windows:
        """Return the inputs, targets and target weights at each origin of the batch."""
        continuation = np.concatenate([np.arange(count) for count in batch.origin_counts]) % len(CONTINUATIONS)
        is_trusted = recorded_outcomes(batch.origins).is_measured | batch.has_finished[:, None]
        targets = {
            "outcomes": continued_outcomes(batch, continuation).astype(np.float32),
            "weights": np.where(is_trusted, 1, CONTINUATION_WEIGHT).astype(np.float32),
        }
        return Windows(FadeModel(weights={}, spec=self.spec, is_tuned=True).inputs(batch), targets)


class TuningShard:
    """All the training windows of one worker's cells, end to end."""

    def __init__(self, parts: Sequence[Windows], window_counts: NDArray[np.intp]) -> None:
        """Concatenate the windows, of which each cell in turn has `window_counts`, and draw the augmentations."""
        self._window_counts = window_counts
        self._first_windows = np.cumsum(window_counts) - window_counts
        inputs = {name: [getattr(part.inputs, name) for part in parts] for name in Inputs._fields}
        self._inputs = {name: np.concatenate(arrays) for name, arrays in inputs.items() if arrays[0] is not None}
        self._targets = {name: np.concatenate([part.targets[name] for part in parts]) for name in parts[0].targets}

        # The seed is the same on every worker, so that a window's augmentation depends on its uniforms alone.
        random = np.random.default_rng(0)
        self._noise = {}
        for name, values in self._inputs.items():
            if spread := getattr(INPUT_NOISE, name):
                self._noise[name] = spread * random.standard_normal((AUGMENTATIONS, *values.shape[1:]), np.float32)
        slots = self._inputs["siblings"].shape[1]
        self._is_dropped = random.random((AUGMENTATIONS, slots)) < SIBLING_DROPOUT
        self._is_dropped[random.random(AUGMENTATIONS) < NO_SIBLINGS_SHARE] = True

    def draw(self, member: int, cells: NDArray[np.intp], uniforms: Floats) -> Windows:
        """Return one window of each of `cells`, with noise and sibling dropout, as chosen by `uniforms` [cells, 2]."""
        counts = self._window_counts[cells]
        rows = self._first_windows[cells] + np.minimum((uniforms[:, 0] * counts).astype(np.intp), counts - 1)
        augmentation = (uniforms[:, 1] * AUGMENTATIONS).astype(np.intp) % AUGMENTATIONS
        inputs = {name: values[rows] for name, values in self._inputs.items()}
        for name, noise in self._noise.items():
            inputs[name] += noise[augmentation]
        # A first feature of zero marks a slot as empty.
        inputs["siblings"][self._is_dropped[augmentation], 0] = 0
        return Windows(Inputs(**inputs), {name: values[rows] for name, values in self._targets.items()})


def continued_outcomes(batch: OriginBatch, continuation: NDArray[np.intp]) -> Reals:
    """Return the targets [origins, targets] that followed each origin, as offsets from `targets.ANCHOR`.

    Targets beyond a cell's last reading are read off the prior's forecast from that reading. `continuation` chooses,
    for each origin, a curve within the band of that forecast, as an index into `CONTINUATIONS`.
    """
    prior = FadeModel()
    latest = OriginBatch.latest(batch.histories, batch.pool)
    curves = prior.curves(latest, prior.predict(latest))
    continued = []  # One trace for each continuation of each cell.
    for history, ahead, band in zip(batch.histories, curves.ahead, curves.soh, strict=True):
        ahead, distinct_points = np.unique(ahead, return_index=True)
        # A curve's first point is the last reading itself.
        low, median, high = band[:, distinct_points[1:]]
        elapsed = np.append(history.cycle, history.cycle[-1] + ahead[1:]) - history.cycle[0]
        for offset in CONTINUATIONS:
            band_edge = low if offset < 0 else high
            future_soh = np.minimum.accumulate(median + abs(offset) * (band_edge - median))
            continued.append(Trace(elapsed, np.append(history.clean_soh, future_soh)))
    traces = Traces(continued)
    origins = batch.origins
    chosen = origins.cells * len(CONTINUATIONS) + continuation
    return outcomes_after(traces, chosen, origins.elapsed, origins.soh, traces.span[chosen]).values
