"""Which windows make up each step's global batch, and which of them fall to one worker.

A member's cells lie along a line in a seeded order, and slot s of the batch draws from the s-th equal stretch of it.
So every cell is drawn equally often, a batch depends on the seed and the step alone, and a worker that owns a run of
slots needs only the cells along its own part of the line.
"""

import hashlib
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.training.problem import Problem, StreamingShard, Windows
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings.train import TrainSettings

# Windows lie along the processor's vectors, so a step on 47 of them takes longer than one on 48.
VECTOR_WINDOWS = 8


class Use(IntEnum):
    """What a member does with a cell."""

    TRAIN = 0
    REPORT = 2
    """The member's own fold: its loss is plotted, and only the mean over all members may stop training."""


class Deal(NamedTuple):
    """The batches of some steps."""

    pool: Windows
    rows: NDArray[np.int32]
    """[steps, members, slots]: the place of each window in the pool."""


def map_arrays(function: Callable[..., Tensor], *windows: Windows) -> Windows:
    """Applies `function` to the matching arrays of one or more `Windows`. An input that is None stays so."""
    mapped: Windows = tf.nest.map_structure(lambda *arrays: None if arrays[0] is None else function(*arrays), *windows)
    return mapped


def share_slots(batch: int, speeds: Sequence[float]) -> list[range]:
    """Each worker's run of slots, in proportion to its speed and never empty."""
    if len(speeds) > batch:
        raise FadecastError(
            f"{len(speeds)} workers cannot share a batch of {batch} windows. Raise train.batch or lower train.workers."
        )
    has_vectors_to_spare = batch % VECTOR_WINDOWS == 0 and batch >= 2 * VECTOR_WINDOWS * len(speeds)
    grain = VECTOR_WINDOWS if has_vectors_to_spare else 1
    counts = np.full(len(speeds), grain)
    for _ in range(batch // grain - len(speeds)):
        counts[np.argmin((counts + grain) / np.asarray(speeds))] += grain
    return [range(end - count, end) for end, count in zip(counts.cumsum().tolist(), counts.tolist(), strict=True)]


def cells_by_use(problem: Problem, settings: TrainSettings) -> dict[Use, list[list[str]]]:
    """Each member's line of cells for each use. A line is empty where a member has no cell to spare for it."""
    folds = problem.folds
    order = sorted(folds, key=lambda cell: hashlib.blake2b(f"{settings.seed} {cell}".encode()).digest())
    lines: dict[Use, list[list[str]]] = {use: [] for use in Use}
    for member in range(problem.network.members):
        own = [cell for cell in order if folds[cell] != member]
        if not own:
            raise FadecastError(f"Member {member} has no cell to train on: training needs cells in two folds or more.")
        lines[Use.TRAIN].append(own)
        lines[Use.REPORT].append([cell for cell in order if folds[cell] == member])
    return lines


class Batches:
    """One worker's slots of every batch. Making it loads that worker's cells."""

    def __init__(self, problem: Problem, settings: TrainSettings, slots: range) -> None:
        self._settings, self._slots, self._uniforms = settings, slots, problem.uniforms_per_window
        lines = cells_by_use(problem, settings)
        self.has_cells = {use: np.array([bool(line) for line in lines[use]]) for use in Use}
        # Shapes are static, so a member with an empty line draws training cells there, and the result is ignored.
        for use in Use:
            lines[use] = [line or fallback for line, fallback in zip(lines[use], lines[Use.TRAIN], strict=True)]
        self.cell_ids = sorted({cell for use in Use for line in lines[use] for cell in self._stretch(line)})
        place = {cell: index for index, cell in enumerate(self.cell_ids)}
        self._lines = {use: [np.array([place.get(cell, -1) for cell in line]) for line in lines[use]] for use in Use}
        self._shard = problem.load(self.cell_ids)
        self._copied: tuple[Windows, Windows] | None = None

    def draw(self, use: Use, steps: range) -> Windows:
        """Arrays of [steps, members, slots, ...]."""
        pool, rows = self.deal(use, steps)
        return map_arrays(lambda values: np.asarray(values)[rows], pool)

    def deal(self, use: Use, steps: range) -> Deal:
        """The same windows as `draw`, left where they lie."""
        dimensions = (len(self._lines[use]), self._settings.batch, 1 + self._uniforms)
        generators = (np.random.default_rng([self._settings.seed, use, step]) for step in steps)
        mine = slice(self._slots.start, self._slots.stop)
        uniforms = np.stack([random.random(dimensions, np.float32)[:, mine] for random in generators], axis=1)
        cells = [self._pick(line, own[..., 0]).ravel() for line, own in zip(self._lines[use], uniforms, strict=True)]
        choices = uniforms[..., 1:].reshape(len(cells), len(cells[0]), self._uniforms)
        if isinstance(self._shard, StreamingShard):
            pool = self._as_tensors(self._shard.pool(steps.start))
            rows = np.concatenate(list(map(self._shard.rows, cells, choices)))
        else:
            members = map(self._shard.draw, range(len(cells)), cells, choices)
            pool = map_arrays(lambda *arrays: np.concatenate(arrays, dtype=np.float32), *members)
            rows = np.arange(np.size(cells))
        return Deal(pool, rows.reshape(uniforms.shape[:3]).swapaxes(0, 1).astype(np.int32))

    def _as_tensors(self, pool: Windows) -> Windows:
        """Copied once for each pool, and not once for each round."""
        if self._copied is None or self._copied[0] is not pool:
            self._copied = pool, map_arrays(tf.constant, pool)
        return self._copied[1]

    def _stretch(self, line: list[str]) -> list[str]:
        batch = self._settings.batch
        return line[self._slots.start * len(line) // batch : (self._slots.stop * len(line) - 1) // batch + 1]

    def _pick(self, line: NDArray[np.intp], uniforms: NDArray[np.float32]) -> NDArray[np.intp]:
        # Whole numbers throughout, so that rounding cannot reach a cell outside the stretch.
        offsets = (uniforms.astype(np.float64) * len(line)).astype(np.intp)
        picked: NDArray[np.intp] = line[(np.array(self._slots) * len(line) + offsets) // self._settings.batch]
        return picked
