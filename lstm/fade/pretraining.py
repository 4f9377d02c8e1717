"""Pretraining as the trainer sees it: blocks of simulated labs, and windows drawn from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from fadecast.lstm.fade.lab import Origins
from fadecast.lstm.fade.model import PRIOR
from fadecast.lstm.fade.siblings import Candidates, pick_siblings
from fadecast.lstm.fade.targets import outcomes_after
from fadecast.lstm.fade.windows import fade_loss, network_inputs
from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import FadeNetwork
from fadecast.lstm.training.problem import Windows
from fadecast.schemas.arrays import Floats

BLOCKS = 64


class SimulatedLabs(Protocol):
    def look(self, blocks: NDArray[np.intp], uniforms: Floats) -> tuple[Origins, Candidates]:
        """From each block, a cell on some day of its test, and its lab then. Traces go on until a cell is dead."""


@dataclass(frozen=True)
class PretrainingProblem:
    simulate: Callable[[Sequence[np.random.Generator], int], SimulatedLabs]
    """Gives a block of so many labs for each generator."""
    labs: int
    seed: int
    network: FadeNetwork = PRIOR
    uniforms_per_window: int = 6

    @property
    def folds(self) -> Mapping[str, int]:
        """The trainer's "cells" are the blocks. The first is held out."""
        return {str(block): -1 if block else 0 for block in range(BLOCKS + 1)}

    def load(self, cell_ids: Sequence[str]) -> "PretrainingShard":
        generators = [np.random.default_rng([self.seed, int(block)]) for block in cell_ids]
        return PretrainingShard(self.simulate(generators, max(self.labs // BLOCKS, 1)))

    def loss(self, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        return fade_loss(self.network, outputs, targets)


@dataclass(frozen=True)
class PretrainingShard:
    labs: SimulatedLabs

    def draw(self, member: int, cells: NDArray[np.intp], uniforms: Floats) -> Windows:
        origins, candidates = self.labs.look(cells, uniforms)
        traces, siblings = origins.lab.traces, pick_siblings(origins, candidates)
        outcomes = outcomes_after(
            traces, origins.cells, origins.elapsed, origins.soh, traces.span[origins.cells]
        ).values
        targets = {"outcomes": outcomes, "weights": np.ones_like(outcomes)}
        return Windows(network_inputs(origins, siblings), {name: v.astype(np.float32) for name, v in targets.items()})
