"""What is settled before tuning: each cell's fold, and which extra inputs are read at what scale."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from fadecast.lstm.fade.extra_features import LABEL, extra_features
from fadecast.lstm.fade.families import SIZE_GAP
from fadecast.lstm.fade.features import CONTEXT, SEQUENCE, STEPS
from fadecast.lstm.fade.history import MIN_READINGS, CellHistory
from fadecast.lstm.fade.pool import CellSummary, summarise
from fadecast.lstm.fade.siblings import SIBLING_FEATURES
from fadecast.lstm.fade.targets import TARGETS
from fadecast.lstm.fade.voltage import CURVE_POINTS
from fadecast.lstm.networks.choices import NETWORKS
from fadecast.lstm.networks.fade import FadeNetwork
from fadecast.schemas.arrays import Integers
from fadecast.schemas.settings.model import ModelSettings

# A feature that fewer cells have would let the network tell those cells by name.
FEWEST_CELLS_WITH_FEATURE = 4
MOST_LABELS = 24
# Forecasts are learnt and tested down to this SOH, or until a cell that starts low has lost this much.
LOWEST_ORIGIN_SOH, LEAST_ORIGIN_LOSS = 0.75, 0.1
# How far beyond every training cell a cell must lie to be unlike them.
FAMILIAR = {"starting SOH": 0.06, "temperature": 8.0, "kind of test": 0.0, "size": float(np.log(SIZE_GAP))}


class CellSurvey(NamedTuple):
    summary: CellSummary
    has_ended: bool
    features: Mapping[str, float] | None
    """Its extra features. None if it has no past to learn from."""


class Design(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    settings: ModelSettings = ModelSettings()
    folds: dict[str, int] = {}
    """Of the cells that are learnt from."""
    scales: dict[str, tuple[float, float]] = {}
    """The centre and spread of each extra input."""
    chemistries: list[str] = []
    ranges: dict[str, tuple[float, float]] = {}
    """The least and greatest of each of `FAMILIAR` among those cells."""
    ended_cells: int = 0
    typical_cycles: float = 1
    """The median length of their records."""

    @property
    def network(self) -> FadeNetwork:
        return NETWORKS[self.settings.network](
            steps=STEPS,
            features=len(SEQUENCE),
            context=len(CONTEXT),
            sibling_features=SIBLING_FEATURES,
            targets=TARGETS,
            **self.settings.model_dump(include={"members", "layers", "units", "activation"}),
            extra_inputs=tuple(self.scales),
            curve_voltages=CURVE_POINTS if self.settings.network == "pyramid" else 0,
        )

    def how_unlike(self, history: CellHistory) -> str | None:
        """Why the cell lies outside what tuning taught, if it does."""
        if history.cell_id in self.folds:
            return None
        chemistry = history.labels.get("chemistry")
        if chemistry and self.chemistries and chemistry not in self.chemistries:
            return f"No training cell has the chemistry {chemistry}"
        for name, value in _traits(history.clean_soh[0], history).items():
            if name in self.ranges and abs(value - np.clip(value, *self.ranges[name])) > FAMILIAR[name]:
                return f"Its {name} is unlike that of any training cell"
        return None


def past_origins(history: CellHistory, most: int) -> Integers:
    """Up to `most` readings, evenly spread over those that have a future on record."""
    soh = history.clean_soh
    usable = soh > min(LOWEST_ORIGIN_SOH, soh.max() - LEAST_ORIGIN_LOSS)
    places = np.flatnonzero(usable[MIN_READINGS - 1 : -1]) + MIN_READINGS - 1
    return places if len(places) <= most else places.take(((np.arange(most) + 0.5) * len(places) / most).astype(int))


def survey(histories: Sequence[CellHistory]) -> list[CellSurvey]:
    """Returns what tuning needs to know of each cell that others can learn from."""
    by_id = {history.cell_id: history for history in histories}
    surveys = []
    for summary in summarise(histories):
        history = by_id[summary.cell_id]
        has_past = len(past_origins(history, most=1)) > 0
        surveys.append(CellSurvey(summary, summary.life is not None, extra_features(history) if has_past else None))
    return surveys


def design_model(surveys: Sequence[CellSurvey], settings: ModelSettings, earlier_folds: Mapping[str, int]) -> Design:
    """Cells keep the folds that an earlier model gave them."""
    usable = [cell for cell in surveys if cell.features is not None]
    cells = [cell.summary for cell in usable]
    traits = [_traits(cell.trace.soh[0], cell) for cell in cells]
    values = {name: [own[name] for own in traits if name in own] for name in FAMILIAR}
    return Design(
        settings=settings,
        folds=assign_folds(cells, settings.members, earlier_folds),
        scales=_scales([cell.features or {} for cell in usable]),
        chemistries=sorted({cell.labels["chemistry"] for cell in cells if "chemistry" in cell.labels}),
        ranges={name: (min(own), max(own)) for name, own in values.items() if own},
        ended_cells=sum(cell.has_ended for cell in usable),
        typical_cycles=float(np.median([cell.trace.elapsed[-1] + 1 for cell in cells] or [1])),
    )


def assign_folds(cells: Sequence[CellSummary], members: int, earlier: Mapping[str, int]) -> dict[str, int]:
    """Deals new cells to the smallest folds in order of age, so that every fold holds long and short records."""
    folds = {cell.cell_id: earlier[cell.cell_id] for cell in cells if earlier.get(cell.cell_id, members) < members}
    sizes = Counter(folds.values())
    if len(sizes) == 1 and len(folds) == len(cells):
        # The only fold's member would have nothing to train on.
        folds, sizes = {}, Counter()
    for cell in sorted(cells, key=lambda cell: (cell.trace.elapsed[-1], cell.trace.soh[-1], cell.cell_id)):
        if cell.cell_id not in folds:
            folds[cell.cell_id] = min(range(members), key=lambda fold: sizes[fold])
            sizes[folds[cell.cell_id]] += 1
    return dict(sorted(folds.items()))


def _traits(start_soh: float, cell: CellSummary | CellHistory) -> dict[str, float]:
    capacity_ah = cell.conditions.get("nominal_capacity_ah")
    size = float(np.log(capacity_ah)) if capacity_ah else None
    values = (float(start_soh), cell.conditions.get("temperature_c"), float(cell.in_storage + cell.counts_days), size)
    return {name: value for name, value in zip(FAMILIAR, values, strict=True) if value is not None}


def _scales(cells: Sequence[Mapping[str, float]]) -> dict[str, tuple[float, float]]:
    """Of every input that enough cells have and that varies; but of labels, only the commonest."""
    counts = Counter(name for cell in cells for name in cell)
    names = sorted((n for n in counts if counts[n] >= FEWEST_CELLS_WITH_FEATURE), key=lambda n: (-counts[n], n))
    labels = [name for name in names if name.startswith(LABEL)][:MOST_LABELS]
    scales = {name: (counts[name] / len(cells), 1.0) for name in labels if counts[name] < len(cells)}
    for name in names:
        if name.startswith(LABEL):
            continue
        values = sorted(cell[name] for cell in cells if name in cell)
        if not np.isclose(values[0], values[-1], rtol=1e-6, atol=0):
            scales[name] = (float(np.mean(values)), float(np.std(values)))
    return dict(sorted(scales.items()))
