"""What is settled before training: each cell's fold, which features are read, and how each member scales them."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict

from lstm.fade.summary import CellSummary, Spread
from schemas.errors import FadecastError
from schemas.settings.model import ModelSettings

MIN_CELLS = 3
# A feature that fewer cells have would let the network tell those cells by name.
MIN_CELLS_WITH_FEATURE = 4
MOST_LABELS = 24
MOST_CHANNELS = 8


class Scale(BaseModel):
    """Member k reads a feature as (value - centre[k]) * gain[k], worked out without fold k."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    centre: list[float]
    gain: list[float]


class Design(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    settings: ModelSettings
    folds: dict[str, int]
    steps: dict[str, Scale]
    facts: dict[str, Scale]
    curves: Scale | None
    ranges: dict[str, tuple[float, float]]
    """The least and greatest of each fact among the training cells."""
    chemistries: list[str]
    finished_by_fold: list[int]
    typical_life_cycles: float
    """The median life, or the median age where no cell has finished."""
    longest_cycles: float

    @property
    def finished_cells(self) -> int:
        return sum(self.finished_by_fold)


def design_model(
    summaries: Iterable[CellSummary], settings: ModelSettings, earlier_folds: Mapping[str, int] | None = None
) -> Design:
    """Design a model for a fleet. Cells keep the folds that an earlier model gave them."""
    cells = usable_cells(list(summaries))
    folds = assign_folds(cells, settings.members, earlier_folds or {})
    fold = np.array([folds[cell.cell_id] for cell in cells])

    def scale(spreads: Sequence[Spread | None], fewest: int) -> Scale:
        return scale_without_each_fold(spreads, fold, settings.members, fewest)

    facts = {
        name: scale([cell.facts.get(name) for cell in cells], 1 if ":" not in name else MIN_CELLS_WITH_FEATURE)
        for name in chosen_facts(cells, settings)
    }
    for label, value in common_labels(cells):
        flags = [float(cell.labels.get(label) == value) for cell in cells]
        facts[label_fact(label, value)] = scale([Spread(flag, 0, flag, flag) for flag in flags], 1)
    lives = [cell.life_cycles for cell in cells if cell.life_cycles is not None]
    finished = Counter(folds[cell.cell_id] for cell in cells if cell.life_cycles is not None)
    return Design(
        settings=settings,
        folds=folds,
        steps={name: scale([cell.steps[name] for cell in cells], 1) for name in cells[0].steps},
        facts={name: scale for name, scale in facts.items() if any(scale.gain)},
        curves=scale([cell.curves for cell in cells], 1) if settings.network == "pyramid" else None,
        ranges=fact_ranges(cells),
        chemistries=sorted({cell.labels["chemistry"] for cell in cells if "chemistry" in cell.labels}),
        finished_by_fold=[finished[member] for member in range(settings.members)],
        typical_life_cycles=float(np.median(lives or [cell.age_cycles for cell in cells])),
        longest_cycles=max(cell.age_cycles for cell in cells),
    )


def usable_cells(summaries: Sequence[CellSummary]) -> list[CellSummary]:
    cells = sorted((cell for cell in summaries if cell.unusable is None), key=lambda cell: cell.cell_id)
    if len(cells) >= MIN_CELLS:
        return cells
    left_out = min((cell for cell in summaries if cell.unusable), key=lambda cell: cell.cell_id, default=None)
    why = f" ({left_out.cell_id} is left out because {left_out.unusable})" if left_out else ""
    raise FadecastError(
        f"The fleet is too small to train on: a model needs {MIN_CELLS} cells with a history of capacity, "
        f"and there {'is' if len(cells) == 1 else 'are'} {len(cells)}{why}, so add more cells or cycles to the inbox."
    )


def assign_folds(cells: Sequence[CellSummary], members: int, earlier: Mapping[str, int]) -> dict[str, int]:
    """Deal new cells to the smallest folds in order of life, so that every fold holds long and short ones."""
    folds = {cell.cell_id: earlier[cell.cell_id] for cell in cells if earlier.get(cell.cell_id, members) < members}
    sizes = Counter(folds.values())
    if len(sizes) == 1 and len(folds) == len(cells):
        # The only fold's member would have nothing to train on.
        folds, sizes = {}, Counter()

    def dealing_order(cell: CellSummary) -> tuple[bool, float, int]:
        return cell.life_cycles is None, cell.life_cycles or cell.age_cycles, zlib.crc32(cell.cell_id.encode())

    for cell in sorted((cell for cell in cells if cell.cell_id not in folds), key=dealing_order):
        folds[cell.cell_id] = min(range(members), key=lambda fold: sizes[fold])
        sizes[folds[cell.cell_id]] += 1
    return dict(sorted(folds.items()))


def chosen_facts(cells: Sequence[CellSummary], settings: ModelSettings) -> list[str]:
    """Every fact that the network can use, but of the channels only those that the most cells have."""
    counts = Counter(name for cell in cells for name in cell.facts)
    names = sorted(counts, key=lambda name: (-counts[name], name))
    channel_of = {name: name.rpartition(":")[0] for name in names if name.startswith("channel:")}
    surplus = list(dict.fromkeys(channel_of.values()))[MOST_CHANNELS:]
    unread: tuple[str, ...] = () if settings.network == "pyramid" else ("curves:",)
    # The starting SOH names a cell's batch, which flatters back-tests and misleads on other batches. A cell that is
    # being screened has shown too little fade to do without it.
    unread += () if settings.screening_cycle else ("start_soh",)
    return sorted(name for name in names if channel_of.get(name) not in surplus and not name.startswith(unread))


def common_labels(cells: Sequence[CellSummary]) -> list[tuple[str, str]]:
    counts = Counter(pair for cell in cells for pair in sorted(cell.labels.items()))
    return sorted(pair for pair, count in counts.most_common(MOST_LABELS) if count >= MIN_CELLS_WITH_FEATURE)


def label_fact(label: str, value: str) -> str:
    return f"label:{label}={value}"


def scale_without_each_fold(spreads: Sequence[Spread | None], fold: np.ndarray, members: int, fewest: int) -> Scale:
    """A feature that a member's cells lack, or that never varies among them, gets no gain."""
    mean, variance = np.array([spread[:2] if spread else (np.nan, np.nan) for spread in spreads]).T
    centres, gains = [], []
    for member in range(members):
        seen = (fold != member) & np.isfinite(mean)
        centre = mean[seen].mean() if seen.any() else 0.0
        deviation = np.sqrt(variance[seen].mean() + mean[seen].var()) if seen.sum() >= fewest else 0.0
        centres.append(float(centre))
        gains.append(float(1 / deviation) if deviation > 1e-6 * abs(centre) + 1e-12 else 0.0)
    return Scale(centre=centres, gain=gains)


def fact_ranges(cells: Sequence[CellSummary]) -> dict[str, tuple[float, float]]:
    ranges: dict[str, tuple[float, float]] = {}
    for cell in cells:
        for name, spread in cell.facts.items():
            low, high = ranges.get(name, (spread.low, spread.high))
            ranges[name] = min(low, spread.low), max(high, spread.high)
    return dict(sorted(ranges.items()))
