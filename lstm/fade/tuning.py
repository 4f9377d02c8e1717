"""Tuning as the trainer sees it: a worker's windows from real cells, drawn with noise, and their loss."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fadecast.lstm.fade.design import Design
from fadecast.lstm.fade.fleet import SiblingPool
from fadecast.lstm.fade.further import further_drops
from fadecast.lstm.fade.hindsight import hindsight
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.model import Model, context_names, tuned_inputs
from fadecast.lstm.fade.observation import Observation
from fadecast.lstm.fade.summary import past_origins, trace_of
from fadecast.lstm.networks.arrays import Floats, Tensor
from fadecast.lstm.networks.encoder import EncoderNetwork, Inputs
from fadecast.lstm.training.problem import Windows

# Tuning stops once the held-out loss has not fallen for this long. It often stalls until the learning rate decays.
PATIENCE_STEPS = 1000
CELLS_PER_LOAD = 256
# In a large fleet each cell is drawn so seldom that a few windows are enough.
WINDOWS, LARGE_FLEET, WINDOWS_IN_LARGE_FLEET = 64, 500, 16
# One window in this many hides the siblings, as a gateway must do without them.
ALONE_EVERY = 7
# The weight of a target that lies beyond a running cell's record, against one that was measured.
TRUST_IN_CONTINUATION = 0.3
# In spreads of each input. With tens of cells, noise is what stops a network learning them by heart.
NOISE, CURVE_NOISE = 0.1, 1.0
NOISE_BY_NAME = {"hidden": 0.02, "start_soh": 0.3}
NOISE_ROWS = 4096


@dataclass(frozen=True)
class TuningProblem:
    design: Design
    pool: SiblingPool
    load_histories: Callable[[Sequence[str]], Sequence[CellHistory]]
    """Must pickle, as it is called on the workers."""
    uniforms_per_window: int = 2

    @property
    def network(self) -> EncoderNetwork:
        return self.design.network

    @property
    def folds(self) -> Mapping[str, int]:
        return self.design.folds

    def load(self, cell_ids: Sequence[str]) -> "TuningShard":
        windows = {
            history.cell_id: self._windows(history)
            for first in range(0, len(cell_ids), CELLS_PER_LOAD)
            for history in self.load_histories(cell_ids[first : first + CELLS_PER_LOAD])
        }
        return TuningShard(self.design, [windows[cell_id] for cell_id in cell_ids])

    def loss(self, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        from fadecast.lstm.fade.loss import window_loss  # The driver builds a problem without loading TensorFlow.

        return window_loss(outputs + targets["prior_outputs"], targets, len(self.design.settings.further_targets))

    def _windows(self, history: CellHistory) -> Windows:
        settings, prior = self.design.settings, Model()
        most = WINDOWS_IN_LARGE_FLEET if len(self.folds) > LARGE_FLEET else WINDOWS
        readings = past_origins(history, trace_of(history), most, settings.origin_cycles)
        seen = Observation(history, readings, self.pool, rewound=True)
        has_siblings = np.arange(len(readings)) % ALONE_EVERY != ALONE_EVERY // 2
        hidden, outputs = prior.read_prior(
            seen.inputs._replace(siblings=seen.inputs.siblings * has_siblings[:, None, None])
        )
        past = hindsight(seen, prior)
        trust = 1.0 if past.is_worn else TRUST_IN_CONTINUATION
        further = [further_drops(history, name, seen.origins) for name in settings.further_targets]
        targets = {
            "prior_outputs": np.pad(outputs, [(0, 0), (0, self.network.outputs - outputs.shape[1])]),
            "ladder": past.continued.ladder,
            "ladder_bound": past.recorded.ladder,
            "ladder_trust": np.where(past.recorded.reached, 1, trust),
            "drops": np.nan_to_num(np.stack([past.continued.drops, *further], axis=1)),
            "drops_trust": np.stack(
                [np.where(np.isfinite(past.recorded.drops), 1, trust), *np.isfinite(further)], axis=1
            ),
        }
        return Windows(tuned_inputs(self.design, seen, hidden), {k: v.astype(np.float32) for k, v in targets.items()})


class TuningShard:
    """All the windows of a worker's cells, end to end."""

    def __init__(self, design: Design, cells: Sequence[Windows]) -> None:
        self.counts = np.array([len(cell.inputs.sequence) for cell in cells])
        self.starts = np.cumsum(self.counts) - self.counts
        parts = zip(*(cell.inputs for cell in cells), strict=True)
        self.inputs = [np.concatenate(arrays) for arrays in parts if arrays[0] is not None]
        self.targets = {name: np.concatenate([cell.targets[name] for cell in cells]) for name in cells[0].targets}
        # The same on every worker, so that a window's noise depends on its uniforms alone.
        random = np.random.default_rng(0)
        sizes: list[Tensor] = [
            NOISE,
            np.array([NOISE_BY_NAME.get(name, NOISE) for name in context_names(design)]),
            CURVE_NOISE,
        ]
        self.noise = [
            (size * random.standard_normal((NOISE_ROWS, *part.shape[1:]))).astype(np.float32)
            for part, size in zip(self.inputs, sizes, strict=False)
        ]

    def draw(self, member: int, cells: NDArray[np.intp], uniforms: Floats) -> Windows:
        counts = self.counts[cells]
        rows = self.starts[cells] + np.minimum((uniforms[:, 0] * counts).astype(np.intp), counts - 1)
        noise_rows = (uniforms[:, 1] * NOISE_ROWS).astype(np.intp) % NOISE_ROWS
        inputs = Inputs(*(part[rows] + noise[noise_rows] for part, noise in zip(self.inputs, self.noise, strict=True)))
        return Windows(inputs, {name: values[rows] for name, values in self.targets.items()})
