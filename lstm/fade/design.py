"""What is settled before tuning: each cell's fold, and which further inputs are read at what scale."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict

from fadecast.lstm.fade.features import STEPS
from fadecast.lstm.fade.further import CHANNEL, LABEL, further_features
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.prior import CONTEXT_SCALES, PRIOR, SEQUENCE_SCALES
from fadecast.lstm.fade.quantiles import DROP_OUTPUTS, SOH_OUTPUTS
from fadecast.lstm.fade.summary import CellSummary, past_origins, summarise, trace_of
from fadecast.lstm.fade.traces import Trace
from fadecast.lstm.fade.voltage import CURVE_POINTS, CURVE_ROWS
from fadecast.lstm.networks.choices import NETWORKS
from fadecast.lstm.networks.encoder import EncoderNetwork
from fadecast.schemas.settings.model import ModelSettings

# A feature that fewer cells have would let the network tell those cells by name.
FEWEST_CELLS_WITH_FEATURE = 4
MOST_LABELS, MOST_CHANNELS = 24, 8
ORIGINS_SURVEYED = 16


@dataclass(frozen=True)
class CellSurvey:
    """A cell's summary, and what it offers to learn from."""

    summary: CellSummary
    moments: Mapping[str, tuple[float, float]] | None = None
    """The mean and variance of each further input over its life. None if it has no past to learn from."""


class Design(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    settings: ModelSettings
    folds: dict[str, int]
    """Of the cells that are learnt from."""
    scales: dict[str, tuple[float, float]]
    """The centre and spread of each further input."""
    chemistries: list[str]
    ranges: dict[str, tuple[float, float]]
    """The least and greatest starting SOH, temperature and `in_storage` among those cells."""
    finished_cells: int
    typical_cycles: float
    """The median length of their records."""

    @property
    def reads_curves(self) -> bool:
        return self.settings.network == "pyramid"

    @property
    def network(self) -> EncoderNetwork:
        """It reads the prior's last hidden layer beside the cell's own inputs, and corrects the prior's outputs."""
        settings = self.settings
        return NETWORKS[settings.network](
            steps=STEPS,
            features=len(SEQUENCE_SCALES),
            context=PRIOR.answer_units + len(CONTEXT_SCALES) + len(self.scales),
            outputs=SOH_OUTPUTS + DROP_OUTPUTS * len(settings.further_targets),
            members=settings.members,
            layers=settings.layers,
            units=settings.units,
            activation=settings.activation,
            curve_cycles=CURVE_ROWS if self.reads_curves else 0,
            curve_voltages=CURVE_POINTS if self.reads_curves else 0,
            input_names=(*self.scales, *settings.further_targets),
        )


def survey(history: CellHistory, settings: ModelSettings) -> CellSurvey:
    summary = summarise(history)
    if summary.trace is None:
        return CellSurvey(summary)
    readings = past_origins(history, trace_of(history), ORIGINS_SURVEYED, settings.origin_cycles)
    if not len(readings):
        return CellSurvey(summary)
    features, _ = further_features(history, readings, with_curves=settings.network == "pyramid")
    known = {name: values[np.isfinite(values)] for name, values in features.items()}
    return CellSurvey(summary, {name: (values.mean(), values.var()) for name, values in known.items() if len(values)})


def design_model(surveys: Iterable[CellSurvey], settings: ModelSettings, earlier_folds: Mapping[str, int]) -> Design:
    """Cells keep the folds that an earlier model gave them."""
    usable = [cell for cell in surveys if cell.moments is not None]
    cells = [cell.summary for cell in usable]
    traces = {cell.cell_id: cell.trace for cell in cells if cell.trace is not None}
    traits = {
        "start_soh": [float(trace.soh[0]) for trace in traces.values()],
        "temperature_c": [cell.temperature_c for cell in cells if np.isfinite(cell.temperature_c)],
        "in_storage": [float(cell.in_storage) for cell in cells],
    }
    return Design(
        settings=settings,
        folds=assign_folds(traces, settings.members, earlier_folds),
        scales=_scales([cell.moments or {} for cell in usable]),
        chemistries=sorted({cell.labels["chemistry"] for cell in cells if "chemistry" in cell.labels}),
        ranges={name: (min(values), max(values)) for name, values in traits.items() if values},
        finished_cells=sum(cell.is_finished for cell in cells),
        typical_cycles=float(np.median([trace.elapsed[-1] + 1 for trace in traces.values()] or [1])),
    )


def assign_folds(traces: Mapping[str, Trace], members: int, earlier: Mapping[str, int]) -> dict[str, int]:
    """Deals new cells to the smallest folds in order of age, so that every fold holds long and short records."""
    folds = {cell_id: earlier[cell_id] for cell_id in traces if earlier.get(cell_id, members) < members}
    sizes = Counter(folds.values())
    if len(sizes) == 1 and len(folds) == len(traces):
        # The only fold's member would have nothing to train on.
        folds, sizes = {}, Counter()
    for cell_id in sorted(traces.keys() - folds.keys(), key=lambda c: (traces[c].elapsed[-1], traces[c].soh[-1], c)):
        folds[cell_id] = min(range(members), key=lambda fold: sizes[fold])
        sizes[folds[cell_id]] += 1
    return dict(sorted(folds.items()))


def _scales(cells: Sequence[Mapping[str, tuple[float, float]]]) -> dict[str, tuple[float, float]]:
    """Of every input that enough cells have and that varies; but of labels and channels, only the commonest."""
    counts = Counter(name for cell in cells for name in cell)
    names = sorted((n for n in counts if counts[n] >= FEWEST_CELLS_WITH_FEATURE), key=lambda n: (-counts[n], n))
    labels = [name for name in names if name.startswith(LABEL)][:MOST_LABELS]
    channels = list(dict.fromkeys(name.rpartition(":")[0] for name in names if name.startswith(CHANNEL)))
    scales = {name: (counts[name] / len(cells), 1.0) for name in labels if counts[name] < len(cells)}
    for name in names:
        if name.startswith(LABEL) or name.rpartition(":")[0] in channels[MOST_CHANNELS:]:
            continue
        mean, variance = np.array(sorted(cell[name] for cell in cells if name in cell)).T
        spread = float(np.sqrt(variance.mean() + mean.var()))
        if 1e-6 * abs(mean.mean()) + 1e-12 < spread < np.inf:
            scales[name] = (float(mean.mean()), spread)
    return dict(sorted(scales.items()))
