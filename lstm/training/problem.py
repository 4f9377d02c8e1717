"""What a model supplies to the trainer: its network, its data and its loss."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.network import Network
from fadecast.schemas.arrays import Floats


class Windows(NamedTuple):
    """Training examples. Every array is float32, with one row per window."""

    inputs: Any
    """The named tuple that the network reads."""
    targets: Mapping[str, Floats]
    """The arrays that `Problem.loss` reads, by name."""


class Shard(Protocol):
    """The training data of the cells that one worker holds in memory."""

    def draw(self, member: int, cells: NDArray[np.intp], uniforms: Floats) -> Windows:
        """Return one random window from each of `cells`, which are indices into the list given to `Problem.load`.

        `uniforms` is [windows, Problem.uniforms_per_window], in [0, 1). A window must depend on nothing but its
        member, its cell and its row of uniforms, or it would change with the number of workers.
        This runs for thousands of windows at a time, alongside training, so it should do little more than gather.
        """


@runtime_checkable
class StreamingShard(Protocol):
    """A worker's training data when it is too large to hold. It offers a pool of windows that changes over time."""

    def pool(self, step: int) -> Windows:
        """Return the pool of windows for the round that begins at `step`.

        The same object is returned until the pool changes.
        """

    def rows(self, cells: NDArray[np.intp], uniforms: Floats) -> NDArray[np.intp]:
        """Return the row in the pool of one random window from each of `cells`, chosen as `Shard.draw` would."""


class Problem(Protocol):
    """A network with its data and loss. It is small and picklable: each worker gets it, and loads its own cells."""

    @property
    def network(self) -> Network:
        """The architecture to train."""

    @property
    def folds(self) -> Mapping[str, int]:
        """Each cell's fold, by cell id. Member k never trains on fold k, and every member trains on fold -1."""

    @property
    def uniforms_per_window(self) -> int:
        """The number of random numbers that `Shard.draw` takes for a window: for its origin, and any augmentation."""

    def load(self, cell_ids: Sequence[str]) -> Shard | StreamingShard:
        """Read the data of these cells and no others. Each cell must be able to give a window."""

    def loss(self, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        """Return each window's loss, [windows], from the outputs, [windows, ...], in operations that XLA compiles."""
