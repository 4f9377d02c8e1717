"""The specification of a tuned model: its settings, each cell's fold, and its extra inputs with their scales."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from fadecast.lstm.fade.batch import past_origins
from fadecast.lstm.fade.extra_features import LABEL_PREFIX, extra_features
from fadecast.lstm.fade.families import SIZE_GAP
from fadecast.lstm.fade.features import CONTEXT, SEQUENCE, STEPS
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.siblings import SIBLING_FEATURES
from fadecast.lstm.fade.summary import CellSummary, summarise_cells
from fadecast.lstm.fade.targets import TARGETS
from fadecast.lstm.fade.voltage import CURVE_POINTS
from fadecast.lstm.networks.choices import NETWORKS
from fadecast.lstm.networks.fade import FadeNetwork
from fadecast.schemas.settings.model import ModelSettings

# A feature that fewer cells have would let the network memorise those cells.
MIN_CELLS_WITH_FEATURE = 4
MAX_LABELS = 24
# A cell is out of distribution if one of these traits lies this far outside the range of the training cells.
# The names are stored in model.json and shown to users. Temperature is in kelvin, and size is the log of the capacity.
TRAIT_TOLERANCES = {"starting SOH": 0.06, "temperature": 8.0, "kind of test": 0.0, "size": float(np.log(SIZE_GAP))}


class TrainingCell(NamedTuple):
    """What must be known of one cell to specify a model."""

    summary: CellSummary
    extra_features: Mapping[str, float] | None
    """None if the cell has no past origin to train on. It may still serve as a sibling."""


class ModelSpec(BaseModel):
    """All that is decided about a model before it is tuned. It is stored under the key "design" of model.json."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    settings: ModelSettings = ModelSettings()
    folds: dict[str, int] = {}
    """The cross-validation fold of each training cell, by its id."""
    scales: dict[str, tuple[float, float]] = {}
    """The centre and spread of each extra input."""
    chemistries: list[str] = []
    """The chemistries of the training cells."""
    ranges: dict[str, tuple[float, float]] = {}
    """The least and greatest value of each of `TRAIT_TOLERANCES` among the training cells."""
    ended_cells: int = 0
    """How many training cells have reached end of life."""
    typical_cycles: float = 1
    """The median length of the training cells' records."""

    @property
    def network(self) -> FadeNetwork:
        """The architecture that these settings and inputs call for."""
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

    def why_out_of_distribution(self, history: CellHistory) -> str | None:
        """Return a sentence on how the cell differs from all training cells, or None if it is like some of them."""
        if history.cell_id in self.folds:
            return None
        chemistry = history.labels.get("chemistry")
        if chemistry and self.chemistries and chemistry not in self.chemistries:
            return f"No training cell has the chemistry {chemistry}"
        for name, value in _traits(history, start_soh=history.clean_soh[0]).items():
            if name in self.ranges and abs(value - np.clip(value, *self.ranges[name])) > TRAIT_TOLERANCES[name]:
                return f"Its {name} is unlike that of any training cell"
        return None


def summarise_training_cells(histories: Sequence[CellHistory]) -> list[TrainingCell]:
    """Return the summary and extra features of each cell that has enough readings, and plausible ones.

    The extra features are None for a cell that has no reading that can serve as an origin for training.
    """
    by_id = {history.cell_id: history for history in histories}
    cells = []
    for summary in summarise_cells(histories):
        history = by_id[summary.cell_id]
        has_past = len(past_origins(history, max_origins=1)) > 0
        cells.append(TrainingCell(summary, extra_features(history) if has_past else None))
    return cells


def build_spec(cells: Sequence[TrainingCell], settings: ModelSettings, earlier_folds: Mapping[str, int]) -> ModelSpec:
    """Return the specification of a model for these cells, which keep any folds that an earlier model gave them."""
    summaries = [cell.summary for cell in cells if cell.extra_features is not None]
    record_lengths = [cell.trace.elapsed[-1] + 1 for cell in summaries]
    return ModelSpec(
        settings=settings,
        folds=assign_folds(summaries, settings.members, earlier_folds),
        scales=_feature_scales([cell.extra_features for cell in cells if cell.extra_features is not None]),
        chemistries=sorted({cell.labels["chemistry"] for cell in summaries if "chemistry" in cell.labels}),
        ranges=_trait_ranges(summaries),
        ended_cells=sum(cell.life is not None for cell in summaries),
        typical_cycles=float(np.median(record_lengths or [1])),
    )


def assign_folds(cells: Sequence[CellSummary], members: int, earlier: Mapping[str, int]) -> dict[str, int]:
    """Return each cell's cross-validation fold, out of one for each ensemble member.

    Cells keep their `earlier` folds, unless that fold has no member any more, or all cells would be in one fold. The
    others go to the smallest folds in order of age, so that every fold holds long and short records.
    """
    folds = {cell.cell_id: earlier[cell.cell_id] for cell in cells if cell.cell_id in earlier}
    # A smaller ensemble has no member for the last folds.
    folds = {cell_id: fold for cell_id, fold in folds.items() if fold < members}
    if len(set(folds.values())) == 1 and len(folds) == len(cells):
        # The only fold's member would have nothing to train on.
        folds = {}
    sizes = Counter(folds.values())
    for cell in sorted(cells, key=lambda cell: (cell.trace.elapsed[-1], cell.trace.soh[-1], cell.cell_id)):
        if cell.cell_id not in folds:
            smallest_fold = min(range(members), key=lambda fold: sizes[fold])
            folds[cell.cell_id] = smallest_fold
            sizes[smallest_fold] += 1
    return dict(sorted(folds.items()))


def _traits(cell: CellSummary | CellHistory, start_soh: float) -> dict[str, float]:
    """Return the cell's starting SOH, temperature, kind of test and log capacity by name, without any unknown one."""
    capacity_ah = cell.conditions.get("nominal_capacity_ah")
    traits = {
        "starting SOH": float(start_soh),
        "temperature": cell.conditions.get("temperature_c"),
        # 0 if counted in cycles, 1 if cycled but counted in days, and 2 if stored.
        "kind of test": float(cell.in_storage + cell.counts_days),
        "size": float(np.log(capacity_ah)) if capacity_ah else None,
    }
    return {name: value for name, value in traits.items() if value is not None}


def _trait_ranges(cells: Sequence[CellSummary]) -> dict[str, tuple[float, float]]:
    """Return the least and greatest starting SOH, temperature, kind of test and log capacity of the cells, by name."""
    values = defaultdict(list)
    for cell in cells:
        for name, value in _traits(cell, start_soh=cell.trace.soh[0]).items():
            values[name].append(value)
    return {name: (min(values[name]), max(values[name])) for name in TRAIT_TOLERANCES if name in values}


def _feature_scales(cells: Sequence[Mapping[str, float]]) -> dict[str, tuple[float, float]]:
    """Return the centre and spread of each extra feature that varies and that enough cells have.

    Of the labels, only the `MAX_LABELS` commonest are considered.
    """
    counts = Counter(name for cell in cells for name in cell)
    names = [name for name, count in counts.items() if count >= MIN_CELLS_WITH_FEATURE]
    names.sort(key=lambda name: (-counts[name], name))
    labels = [name for name in names if name.startswith(LABEL_PREFIX)][:MAX_LABELS]
    conditions = [name for name in names if not name.startswith(LABEL_PREFIX)]

    scales = {name: (counts[name] / len(cells), 1.0) for name in labels if counts[name] < len(cells)}
    for name in conditions:
        values = sorted(cell[name] for cell in cells if name in cell)
        if not np.isclose(values[0], values[-1], rtol=1e-6, atol=0):
            scales[name] = (float(np.mean(values)), float(np.std(values)))
    return dict(sorted(scales.items()))
