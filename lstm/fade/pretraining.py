"""Pretraining as the trainer sees it: blocks of simulated campaigns, and windows drawn from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fadecast.lstm.fade.features import Origins
from fadecast.lstm.fade.history import MIN_READINGS, Integers, Reals
from fadecast.lstm.fade.prior import PRIOR, prior_inputs
from fadecast.lstm.fade.siblings import Candidates, pick_siblings, sibling_inputs
from fadecast.lstm.fade.targets import future_after
from fadecast.lstm.fade.traces import Trace, Traces
from fadecast.lstm.networks.arrays import Floats, Tensor
from fadecast.lstm.networks.network import Network
from fadecast.lstm.networks.sibling_attention import SiblingInputs
from fadecast.lstm.training.problem import Windows

BLOCKS = 64
MOST_CELLS = 16
# These shares of the windows come from the very start of a test, and from a lab that shows only some of its cells.
YOUNG_SHARE, SMALL_LAB_SHARE = 0.08, 0.35


class Campaign(NamedTuple):
    """The cells that one simulated lab tests. Arrays have an entry for each cell."""

    traces: list[Trace]
    """They go on until the cell is dead, long after its test has stopped."""
    stops_at: Reals
    """The age at which the lab ends the test."""
    starts_at: Reals
    """When the test begins, in cycles of the lab's clock."""
    protocol: Integers
    """Below zero if the lab did not record it, as for `lot`."""
    lot: Integers
    temperature_c: Reals
    in_storage: bool


@dataclass(frozen=True)
class PretrainingProblem:
    simulate: Callable[[np.random.Generator], Campaign]
    campaigns: int
    seed: int
    network: Network = PRIOR
    uniforms_per_window: int = 4

    @property
    def folds(self) -> Mapping[str, int]:
        """The trainer's "cells" are the blocks. The first is held out."""
        return {str(block): -1 if block else 0 for block in range(BLOCKS + 1)}

    def load(self, cell_ids: Sequence[str]) -> "PretrainingShard":
        count = max(self.campaigns // BLOCKS, 1)
        generators = (np.random.default_rng([self.seed, int(block)]) for block in cell_ids)
        return PretrainingShard([Block([self.simulate(random) for _ in range(count)]) for random in generators])

    def loss(self, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        from fadecast.lstm.fade.loss import window_loss  # The driver builds a problem without loading TensorFlow.

        return window_loss(outputs, targets)


class PretrainingShard:
    def __init__(self, blocks: Sequence["Block"]) -> None:
        self._blocks = blocks

    def draw(self, member: int, cells: NDArray[np.intp], uniforms: Floats) -> Windows:
        parts = [self._blocks[place].windows(uniforms[cells == place]) for place in np.unique(cells)]
        back = np.argsort(np.argsort(cells, kind="stable"))
        inputs = [np.concatenate(arrays)[back] for arrays in zip(*(part.inputs for part in parts), strict=True)]
        targets = {name: np.concatenate([part.targets[name] for part in parts])[back] for name in parts[0].targets}
        return Windows(SiblingInputs(*inputs), targets)


class Block:
    """Some campaigns, with their cells end to end."""

    def __init__(self, campaigns: Sequence[Campaign]) -> None:
        self.traces = Traces([trace for campaign in campaigns for trace in campaign.traces])
        self.sizes = np.array([len(campaign.traces) for campaign in campaigns])
        self.firsts = np.cumsum(self.sizes) - self.sizes
        self.in_storage = np.array([campaign.in_storage for campaign in campaigns])
        self.stops_at, self.starts_at, self.protocol, self.lot, self.temperature_c = (
            np.concatenate([getattr(campaign, name) for campaign in campaigns])
            for name in ("stops_at", "starts_at", "protocol", "lot", "temperature_c")
        )

    def windows(self, uniforms: Floats) -> Windows:
        which_campaign, which_cell, when, how_many = uniforms.astype(np.float64).T
        campaign = (which_campaign * len(self.sizes)).astype(np.intp)
        size = self.sizes[campaign]
        place = (which_cell * size).astype(np.intp)
        origins = self._origins(self.firsts[campaign] + place, when)
        shown = np.where(how_many < SMALL_LAB_SHARE, (how_many / SMALL_LAB_SHARE) ** 2 * size, size - 1).astype(np.intp)
        others = self.firsts[campaign, None] + (place[:, None] + np.arange(1, MOST_CELLS)) % size[:, None]
        siblings = pick_siblings(origins, self._candidates(origins, others, np.arange(1, MOST_CELLS) <= shown[:, None]))
        inputs = prior_inputs(origins, self.in_storage[campaign], sibling_inputs(origins, siblings))
        # A cell is dead by the end of its trace, so what it shows there holds ever after.
        future = future_after(
            self.traces, origins.cells, origins.elapsed, origins.level, 64 * self.traces.span[origins.cells]
        )
        ladder = np.minimum(future.ladder, np.log(self.traces.span[origins.cells] / origins.age)[:, None])
        targets = {"ladder": ladder, "drops": future.drops[:, None], "drops_trust": np.ones_like(future.drops[:, None])}
        return Windows(inputs, {name: values.astype(np.float32) for name, values in targets.items()})

    def _origins(self, cells: Integers, when: Reals) -> Origins:
        share = np.where(when < YOUNG_SHARE, 0.1 * (when / YOUNG_SHARE) ** 2, (when - YOUNG_SHARE) / (1 - YOUNG_SHARE))
        readings = self.traces.reading_before(cells, share * self.stops_at[cells])
        return Origins(self.traces, cells, np.maximum(readings, self.traces.first[cells] + MIN_READINGS - 1))

    def _candidates(self, origins: Origins, others: Integers, is_shown: np.ndarray) -> Candidates:
        own = origins.cells[:, None]
        now = self.starts_at[own] + origins.elapsed[:, None]
        known_until = np.where(is_shown, np.minimum(now - self.starts_at[others], self.stops_at[others]), -1)
        same_protocol, same_lot = (
            (label[others] == label[own]) & (label[own] >= 0) for label in (self.protocol, self.lot)
        )
        warmer_c = self.temperature_c[others] - self.temperature_c[own]
        return Candidates(self.traces, others, known_until, same_protocol, same_lot, warmer_c)
