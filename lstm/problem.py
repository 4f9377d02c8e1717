"""The fade problem as the trainer sees it: a worker's windows, drawn with noise, and their loss."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lstm.design import Design
from lstm.features import features_at
from lstm.history import CellHistory
from lstm.inputs import Scaler, network_shape, unscaled_inputs
from lstm.networks.shape import Floats, Inputs, NetworkShape, Tensor
from lstm.outlook import anchors
from lstm.targets import Record
from lstm.training.problem import Windows

WINDOWS_PER_CELL = 64
CELLS_PER_LOAD = 256
NOISE_ROWS = 4096
# In standard deviations of each input. With tens of cells, noise is what stops a network learning them by heart.
STEP_NOISE = 0.1
FACT_NOISE = {"": 0.1}
GUESS = 1.0


@dataclass(frozen=True)
class FadeProblem:
    design: Design
    load_histories: Callable[[Sequence[str]], Sequence[CellHistory]]
    """Must pickle, as it is called on the workers."""
    uniforms_per_window: int = 2

    @property
    def shape(self) -> NetworkShape:
        return network_shape(self.design)

    @property
    def folds(self) -> Mapping[str, int]:
        return self.design.folds

    def load(self, cell_ids: Sequence[str]) -> "FadeShard":
        windows = {
            history.cell_id: training_windows(self.design, history)
            for first in range(0, len(cell_ids), CELLS_PER_LOAD)
            for history in self.load_histories(cell_ids[first : first + CELLS_PER_LOAD])
        }
        return FadeShard(self.design, [windows[cell_id] for cell_id in cell_ids])

    def loss(self, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        from lstm.loss import window_loss  # The driver builds a problem without loading TensorFlow.

        return window_loss(outputs, targets, len(self.design.settings.further_targets))


def training_windows(design: Design, history: CellHistory) -> Windows:
    record = Record(history)
    origins = record.origins(WINDOWS_PER_CELL)
    features = features_at(history, origins, with_curves=design.curves is not None)
    future = record.future(origins, features.present, design.settings.further_targets)
    life_anchor, drop_anchor = anchors(features.present)
    drops = future.drops.reshape(len(origins), -1)
    targets = {
        "life_anchor": life_anchor,
        "log_ages": future.log_ages,
        "reached": future.reached,
        "guessed_log_ages": future.guessed_log_ages,
        "drop_anchor": drop_anchor,
        "drops": np.nan_to_num(drops),
        "drops_known": np.isfinite(drops),
    }
    inputs = unscaled_inputs(design, history, features)
    return Windows(inputs, {name: values.astype(np.float32) for name, values in targets.items()})


class FadeShard:
    """All the windows of a worker's cells, end to end."""

    def __init__(self, design: Design, cells: Sequence[Windows]) -> None:
        self.counts = np.array([len(cell.inputs.sequence) for cell in cells])
        self.starts = np.cumsum(self.counts) - self.counts
        parts = zip(*(cell.inputs for cell in cells), strict=True)
        self.inputs = [np.concatenate(part) for part in parts if part[0] is not None]
        self.targets = {name: np.concatenate([cell.targets[name] for cell in cells]) for name in cells[0].targets}
        self.scaler = Scaler(design)
        self.noise = noise_tables(design, self.inputs)
        self.guess_weights = [GUESS / (1 + design.finished_cells - held_out) for held_out in design.finished_by_fold]

    def draw(self, member: int, cells: NDArray[np.intp], uniforms: Floats) -> Windows:
        counts = self.counts[cells]
        rows = self.starts[cells] + np.minimum((uniforms[:, 0] * counts).astype(np.intp), counts - 1)
        noise_rows = (uniforms[:, 1] * NOISE_ROWS).astype(np.intp) % NOISE_ROWS
        scaled = self.scaler.for_member(member, Inputs(*(part[rows] for part in self.inputs)))
        inputs = Inputs(*(part + noise[noise_rows] for part, noise in zip(scaled, self.noise, strict=False)))
        targets = {name: values[rows] for name, values in self.targets.items()}
        targets["guess_weight"] = np.full((len(rows), 1), self.guess_weights[member], dtype=np.float32)
        return Windows(inputs, targets)


def noise_tables(design: Design, inputs: Sequence[Floats]) -> list[Floats]:
    """The same on every worker, so that a window's noise depends on its uniforms alone."""
    random = np.random.default_rng(0)
    fact_noise = [next(size for kind, size in FACT_NOISE.items() if name.startswith(kind)) for name in design.facts]
    sizes = [STEP_NOISE, np.array(fact_noise), STEP_NOISE]
    return [
        (size * random.standard_normal((NOISE_ROWS, *part.shape[1:]))).astype(np.float32)
        for part, size in zip(inputs, sizes, strict=False)
    ]
