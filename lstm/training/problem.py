"""What the trainer needs to know about the thing being learnt."""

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


class Shard(Protocol):
    """The cells that one worker holds."""

    def draw(self, member: int, cells: NDArray[np.intp], uniforms: Floats) -> Windows:
        """One window for each of `cells`, which are places in the list given to `Problem.load`.

        `uniforms` is [windows, Problem.uniforms_per_window], in [0, 1). A window must depend on nothing but its
        member, its cell and its row of uniforms, or it would change with the number of workers.
        This runs for thousands of windows at a time, in step with training: it should do little more than gather.
        """


@runtime_checkable
class StreamingShard(Protocol):
    """A shard too large to hold. It offers a pool of ready windows, which changes as training goes on."""

    def pool(self, step: int) -> Windows:
        """For the round that begins at this step. The same object is returned for as long as it serves."""

    def rows(self, cells: NDArray[np.intp], uniforms: Floats) -> NDArray[np.intp]:
        """The place in the pool of one window for each of `cells`, chosen as `Shard.draw` would."""


class Problem(Protocol):
    """Picklable and small: it is sent to every worker, which then loads its own cells."""

    @property
    def network(self) -> Network: ...

    @property
    def folds(self) -> Mapping[str, int]:
        """Each cell's fold, by cell id. Member k never trains on fold k; every member trains on fold -1."""

    @property
    def uniforms_per_window(self) -> int:
        """How many random numbers `Shard.draw` takes for a window: its origin, and any augmentation."""

    def load(self, cell_ids: Sequence[str]) -> Shard | StreamingShard:
        """Read these cells and no others. Each must be able to give a window."""

    def loss(self, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        """Each window's loss, [windows], from the network's [windows, outputs], in operations that XLA compiles."""
