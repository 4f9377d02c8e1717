"""The little that the driver needs to know of a cell in order to design a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lstm.fade.features import features_at
from lstm.fade.history import MIN_READINGS, CellHistory, Reals
from lstm.fade.level import starts_healthy
from lstm.fade.targets import Record
from schemas.settings.model import ANY_CYCLE

ORIGINS_SUMMARISED = 16
CURVE_MAP = "curves"


class Spread(NamedTuple):
    """Of one feature over one cell's life."""

    mean: float
    variance: float
    low: float
    high: float


@dataclass(frozen=True)
class CellSummary:
    cell_id: str
    unusable: str | None
    """Why the cell cannot be trained on, if so."""
    present_soh: float | None = None
    end_of_life_cycle: int | None = None
    age_cycles: float = 0
    life_cycles: float | None = None
    """Counted from the first reading. Also known for a test that stopped just short of the threshold."""
    labels: Mapping[str, str] = field(default_factory=dict)
    steps: Mapping[str, Spread] = field(default_factory=dict)
    facts: Mapping[str, Spread] = field(default_factory=dict)
    curves: Spread | None = None


def summarise(history: CellHistory, origin_cycles: tuple[float, float] = ANY_CYCLE) -> CellSummary:
    if len(history.cycle) < MIN_READINGS:
        present = float(np.median(history.soh)) if len(history.soh) else None
        return CellSummary(history.cell_id, f"it has fewer than {MIN_READINGS} capacity readings", present)
    record = Record(history)
    known = (record.present_soh, record.end_of_life_cycle, record.age)
    if not starts_healthy(history):
        return CellSummary(history.cell_id, "it has never been above its end-of-life threshold", *known)
    origins = record.origins(ORIGINS_SUMMARISED, origin_cycles)
    if not len(origins):
        where = "" if origin_cycles == ANY_CYCLE else " around model.screening_cycle"
        return CellSummary(history.cell_id, f"it has too few readings above its end-of-life threshold{where}", *known)
    features = features_at(history, origins, with_curves=True)
    return CellSummary(
        history.cell_id,
        None,
        *known,
        life_cycles=None if record.life is None else record.life - float(history.cycle[0]) + 1,
        labels=dict(history.labels),
        steps=spreads(features.steps),
        facts=spreads(features.facts),
        curves=None if features.curves is None else spreads({CURVE_MAP: features.curves}).get(CURVE_MAP),
    )


def spreads(features: Mapping[str, Reals]) -> dict[str, Spread]:
    known = {name: values[np.isfinite(values)] for name, values in features.items()}
    return {
        name: Spread(float(values.mean()), float(values.var()), float(values.min()), float(values.max()))
        for name, values in known.items()
        if len(values)
    }
