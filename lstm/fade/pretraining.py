"""Pretraining of the prior, as a problem for the trainer: blocks of simulated labs, and windows drawn from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from fadecast.lstm.fade.cell_arrays import Origins
from fadecast.lstm.fade.model import PRIOR_NETWORK
from fadecast.lstm.fade.siblings import Candidates, pick_siblings
from fadecast.lstm.fade.targets import recorded_outcomes
from fadecast.lstm.fade.windows import fade_loss, network_inputs
from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import FadeNetwork
from fadecast.lstm.training.problem import Windows
from fadecast.schemas.arrays import Floats

# The training labs are simulated in this many blocks, which workers share out. One more block is held out.
BLOCKS = 64
# The prior's members are trained one after another, each on its own labs.
MEMBER_NETWORK = replace(PRIOR_NETWORK, members=1)


class SimulatedLabs(Protocol):
    """Blocks of simulated labs, whose cells' traces go on until the cells are dead."""

    def sample_origins(self, blocks: NDArray[np.intp], uniforms: Floats) -> tuple[Origins, Candidates]:
        """Sample forecast origins, each a reading of a random cell, with the other cells of its lab as known then.

        `blocks` says which group of labs each origin comes from, and `uniforms` has the random numbers that choose it.
        """


@dataclass(frozen=True)
class PretrainingProblem:
    """The trainer's `Problem` of training one member of the prior. What the trainer calls a cell is a block of labs."""

    simulate: Callable[[Sequence[np.random.Generator], int], SimulatedLabs]
    """Simulates, for each generator, a block with the given number of labs."""
    labs: int
    """The number of labs to train on."""
    seed: int
    network: FadeNetwork = MEMBER_NETWORK
    uniforms_per_window: int = 6

    @property
    def folds(self) -> Mapping[str, int]:
        """The fold of each block (group) of simulated labs. The first is held out as fold 0, and the rest never are."""
        return {"0": 0} | {str(block): -1 for block in range(1, BLOCKS + 1)}

    def load(self, cell_ids: Sequence[str]) -> "PretrainingShard":
        """Simulate the blocks (groups) of labs with these numbers. Each has its own seed, so all workers agree."""
        generators = [np.random.default_rng([self.seed, int(block)]) for block in cell_ids]
        return PretrainingShard(self.simulate(generators, max(self.labs // BLOCKS, 1)))

    def loss(self, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        """Return the weighted pinball loss of each window, as [windows], from the network's [windows, outputs]."""
        return fade_loss(self.network, outputs, targets)


@dataclass(frozen=True)
class PretrainingShard:
    """The blocks of simulated labs that one worker holds."""

    labs: SimulatedLabs

    def draw(self, member: int, cells: NDArray[np.intp], uniforms: Floats) -> Windows:
        """Return one training window (inputs and targets) for each entry of `cells`, from a random simulated cell.

        Despite its name, `cells` holds indices of this shard's blocks of labs. The matching row of `uniforms` chooses
        the lab within the block, the cell and the origin. `member` is not used.
        """
        origins, candidates = self.labs.sample_origins(cells, uniforms)
        inputs = network_inputs(origins, pick_siblings(origins, candidates))
        outcomes = recorded_outcomes(origins).values.astype(np.float32)
        return Windows(inputs, {"outcomes": outcomes, "weights": np.ones_like(outcomes)})
