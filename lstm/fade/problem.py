"""The fade problem as the trainer sees it: a worker's windows, drawn with noise, and their loss."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lstm.fade.design import Design
from lstm.fade.history import CellHistory
from lstm.fade.inputs import Scaler, network_of
from lstm.fade.windows import end_to_end, training_windows
from lstm.networks.arrays import Floats, Tensor
from lstm.networks.encoder import EncoderNetwork, Inputs
from lstm.training.problem import Windows

CELLS_PER_LOAD = 256
NOISE_ROWS = 4096
# In standard deviations of each input. With tens of cells, noise is what stops a network learning them by heart.
NOISE, CURVE_NOISE = 0.1, 1.0
NOISE_BY_PREFIX = {"start_soh": 0.25, "log_age": 0.12, "fade": 0.2, "speeding": 0.2, "rise": 0.15}
# A fleet this small gets a whole standard deviation more, on all but the facts that place a cell in its life.
TINY_FLEET = 5
PLACING_FACTS = ("log_age", "log_headroom")
# The pull of running cells' own trends in a fleet with no finished cell. Each finished cell weakens it.
GUESS_WEIGHT = 4.0


@dataclass(frozen=True)
class FadeProblem:
    design: Design
    load_histories: Callable[[Sequence[str]], Sequence[CellHistory]]
    """Must pickle, as it is called on the workers."""
    uniforms_per_window: int = 2

    @property
    def network(self) -> EncoderNetwork:
        return network_of(self.design)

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
        from lstm.fade.loss import window_loss  # The driver builds a problem without loading TensorFlow.

        return window_loss(outputs, targets, len(self.design.settings.further_targets))


class FadeShard:
    """All the windows of a worker's cells, end to end."""

    def __init__(self, design: Design, cells: Sequence[Windows]) -> None:
        self.counts = np.array([len(cell.inputs.sequence) for cell in cells])
        self.starts = np.cumsum(self.counts) - self.counts
        inputs, self.targets = end_to_end(cells)
        self.inputs = [part for part in inputs if part is not None]
        self.scaler = Scaler(design)
        self.noise = noise_tables(design, self.inputs)
        self.guess_weights = [GUESS_WEIGHT / (1 + design.finished_cells - own) for own in design.finished_by_fold]

    def draw(self, member: int, cells: NDArray[np.intp], uniforms: Floats) -> Windows:
        counts = self.counts[cells]
        rows = self.starts[cells] + np.minimum((uniforms[:, 0] * counts).astype(np.intp), counts - 1)
        noise_rows = (uniforms[:, 1] * NOISE_ROWS).astype(np.intp) % NOISE_ROWS
        scaled = self.scaler.for_member(member, Inputs(*(part[rows] for part in self.inputs)))
        inputs = Inputs(*(part + noise[noise_rows] for part, noise in zip(scaled, self.noise, strict=False)))
        targets = {name: values[rows] for name, values in self.targets.items()}
        targets["guess_weight"] *= np.float32(self.guess_weights[member])
        return Windows(inputs, targets)


def noise_tables(design: Design, inputs: Sequence[Floats]) -> list[Floats]:
    """The same on every worker, so that a window's noise depends on its uniforms alone."""
    random = np.random.default_rng(0)
    scarcity = min(1, (TINY_FLEET / len(design.folds)) ** 1.5)

    def fact_noise(name: str) -> float:
        size = next((size for prefix, size in NOISE_BY_PREFIX.items() if name.startswith(prefix)), NOISE)
        return size if name in PLACING_FACTS else float(np.hypot(size, scarcity))

    sizes = [np.hypot(NOISE, scarcity), np.array([fact_noise(name) for name in design.facts]), CURVE_NOISE]
    return [
        (size * random.standard_normal((NOISE_ROWS, *part.shape[1:]))).astype(np.float32)
        for part, size in zip(inputs, sizes, strict=False)
    ]
