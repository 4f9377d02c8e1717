"""Which windows make up each step's global batch, and which of them fall to one worker.

A batch has one slot for each of its windows. A member's cells are shuffled once, by the seed, and the shuffled list is
cut into as many equal segments as there are slots. Slot s always draws its cell from segment s. So every cell is drawn
equally often, a batch depends only on the seed and the step, and a worker with a range of slots needs only the cells
of those segments.

A pool is an array of ready-made windows, to which batches refer by row number.
"""

import hashlib
from collections.abc import Callable, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.training.problem import Problem, StreamingShard, Windows
from fadecast.schemas.arrays import Floats
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings.train import TrainSettings

# The CPU's vector instructions compute this many windows at once, so a step on 47 takes longer than one on 48.
WINDOWS_PER_VECTOR = 8
# Stands for a cell that another worker holds.
NOT_LOADED = -1


class Split(IntEnum):
    """Whether a member trains on a cell or is scored on it. The values seed the batches, so they must not change."""

    TRAIN = 0
    HELD_OUT = 2
    """The member's own fold. Its loss is plotted, and only the mean over all members may stop training."""


class IndexedBatches(NamedTuple):
    """The batches of several steps, as row numbers in a pool of windows."""

    pool: Windows
    rows: NDArray[np.int32]
    """[steps, members, slots]: each window's row in the pool."""


def map_arrays(function: Callable[..., Tensor], *windows: Windows) -> Windows:
    """Apply `function` to the matching arrays of one or more `Windows`. An input that is None stays None."""
    mapped: Windows = tf.nest.map_structure(lambda *arrays: None if arrays[0] is None else function(*arrays), *windows)
    return mapped


def share_slots(batch: int, speeds: Sequence[float]) -> list[range]:
    """Divide a batch's slots among workers in proportion to their speeds, and return each worker's range.

    No range is empty. Each is a multiple of `WINDOWS_PER_VECTOR` long, if the batch is such a multiple and has at least
    two such blocks for each worker.
    """
    workers = len(speeds)
    if workers > batch:
        raise FadecastError(
            f"{workers} workers cannot share a batch of {batch} windows. Raise train.batch or lower train.workers."
        )
    can_share_in_blocks = batch % WINDOWS_PER_VECTOR == 0 and batch >= 2 * WINDOWS_PER_VECTOR * workers
    block = WINDOWS_PER_VECTOR if can_share_in_blocks else 1
    counts = np.full(workers, block)
    for _ in range(batch // block - workers):
        # The next block goes to the worker that would then finish soonest.
        durations = (counts + block) / np.asarray(speeds)
        counts[np.argmin(durations)] += block
    boundaries = [0, *counts.cumsum().tolist()]
    return [range(start, stop) for start, stop in pairwise(boundaries)]


def cells_by_split(problem: Problem, settings: TrainSettings) -> dict[Split, list[list[str]]]:
    """Return each member's training cells and held-out cells, shuffled by the seed. A member may hold out none."""
    folds = problem.folds
    shuffled = sorted(folds, key=lambda cell: hashlib.blake2b(f"{settings.seed} {cell}".encode()).digest())
    cells: dict[Split, list[list[str]]] = {split: [] for split in Split}
    for member in range(problem.network.members):
        training_cells = [cell for cell in shuffled if folds[cell] != member]
        if not training_cells:
            raise FadecastError(f"Member {member} has no cell to train on: training needs cells in two folds or more.")
        cells[Split.TRAIN].append(training_cells)
        cells[Split.HELD_OUT].append([cell for cell in shuffled if folds[cell] == member])
    return cells


class BatchSampler:
    """Draws one worker's slots of every batch.

    Attributes:
        cell_ids: The cells that this worker has loaded, sorted.
        has_held_out_cells: [members], whether each member has any cell to be scored on.
    """

    def __init__(self, problem: Problem, settings: TrainSettings, slots: range) -> None:
        """Load the cells that these slots can draw."""
        self._settings = settings
        self._slots = slots
        self._uniforms_per_window = problem.uniforms_per_window
        cells = cells_by_split(problem, settings)
        self.has_held_out_cells = np.array([bool(held_out) for held_out in cells[Split.HELD_OUT]])
        # Shapes are static, so a member that holds out no cell is scored on its training cells, which is then ignored.
        pairs = zip(cells[Split.HELD_OUT], cells[Split.TRAIN], strict=True)
        cells[Split.HELD_OUT] = [held_out or training for held_out, training in pairs]

        needed: set[str] = set()
        for member_cells in cells[Split.TRAIN] + cells[Split.HELD_OUT]:
            needed.update(self._cells_in_slots(member_cells))
        self.cell_ids = sorted(needed)
        self._shard = problem.load(self.cell_ids)
        self._shard_indices = {split: self._indices_in_shard(cells[split]) for split in Split}
        self._converted_pool: Windows | None = None
        self._pool_tensors: Windows

    def draw(self, split: Split, steps: range) -> Windows:
        """Return this worker's windows for each of the steps, as arrays of [steps, members, slots, ...]."""
        pool, rows = self.draw_indexed(split, steps)
        return map_arrays(lambda values: np.asarray(values)[rows], pool)

    def draw_indexed(self, split: Split, steps: range) -> IndexedBatches:
        """Return this worker's windows for each of the steps, as a pool and each window's row number in it.

        Unlike `draw`, it does not copy the windows out of a streaming shard's pool.
        """
        members = len(self._shard_indices[split])
        uniforms = self._uniforms(split, steps)  # [members, steps, slots, 1 + uniforms_per_window]
        # A slot's first random number picks its cell, and the others pick the window within that cell.
        cells = [
            self._pick_cells(indices, uniforms[member, ..., 0]).ravel()
            for member, indices in enumerate(self._shard_indices[split])
        ]
        windows_per_member = len(steps) * len(self._slots)
        window_uniforms = uniforms[..., 1:].reshape(members, windows_per_member, self._uniforms_per_window)
        if isinstance(self._shard, StreamingShard):
            pool = self._as_tensors(self._shard.pool(steps.start))
            rows = np.concatenate(list(map(self._shard.rows, cells, window_uniforms)))
        else:
            member_windows = map(self._shard.draw, range(members), cells, window_uniforms)
            pool = map_arrays(lambda *arrays: np.concatenate(arrays, dtype=np.float32), *member_windows)
            rows = np.arange(members * windows_per_member)
        rows_by_member = rows.reshape(members, len(steps), len(self._slots))
        return IndexedBatches(pool, rows_by_member.swapaxes(0, 1).astype(np.int32))

    def _uniforms(self, split: Split, steps: range) -> Floats:
        """Return the random numbers of this worker's slots, [members, steps, slots, 1 + uniforms_per_window].

        They are drawn for the whole batch and then cut, so that they do not depend on how the batch is shared.
        """
        shape = (len(self._shard_indices[split]), self._settings.batch, 1 + self._uniforms_per_window)
        by_step = []
        for step in steps:
            whole_batch = np.random.default_rng([self._settings.seed, split, step]).random(shape, np.float32)
            by_step.append(whole_batch[:, self._slots.start : self._slots.stop])
        return np.stack(by_step, axis=1)

    def _as_tensors(self, pool: Windows) -> Windows:
        """Return the pool as TensorFlow tensors. The result is cached until another pool is passed."""
        if self._converted_pool is not pool:
            self._pool_tensors = map_arrays(tf.constant, pool)
            self._converted_pool = pool
        return self._pool_tensors

    def _cells_in_slots(self, shuffled_cells: list[str]) -> list[str]:
        """Return the part of a member's shuffled cells that this worker's slots draw from."""
        first = self._slots.start * len(shuffled_cells) // self._settings.batch
        last = (self._slots.stop * len(shuffled_cells) - 1) // self._settings.batch
        return shuffled_cells[first : last + 1]

    def _indices_in_shard(self, cells_by_member: list[list[str]]) -> list[NDArray[np.intp]]:
        """Return each member's cells as indices into `cell_ids`, with `NOT_LOADED` for those of other workers."""
        index_of = {cell: index for index, cell in enumerate(self.cell_ids)}
        return [np.array([index_of.get(cell, NOT_LOADED) for cell in cells]) for cells in cells_by_member]

    def _pick_cells(self, shuffled_cells: NDArray[np.intp], uniforms: Floats) -> NDArray[np.intp]:
        """Return a cell for each of `uniforms`, [steps, slots], from that slot's segment of the shuffled cells."""
        # This is floor((slot + uniform) * count / batch) in whole numbers, so that rounding cannot leave the segment.
        count = len(shuffled_cells)
        offsets = (uniforms.astype(np.float64) * count).astype(np.intp)
        positions = (np.array(self._slots) * count + offsets) // self._settings.batch
        picked: NDArray[np.intp] = shuffled_cells[positions]
        return picked
