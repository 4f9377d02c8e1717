"""Out-of-fold forecasts from a cell's past, beside what then happened. Every method gets the same origins."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np

from lstm.fade.baselines import BASELINES
from lstm.fade.features import Present, features_at
from lstm.fade.history import CellHistory, Reals
from lstm.fade.model import Model
from lstm.fade.outlook import Outlook
from lstm.fade.targets import Future, Record

ORIGINS_PER_CELL = 12
HORIZONS_IN_LIVES = (0.03, 0.1, 0.3)
NEW, REIGNING = "new", "reigning"

T = TypeVar("T")


@dataclass(frozen=True)
class CellBacktest:
    """Every array has one row for each origin, so that the back-tests of many cells can be joined into one."""

    cell_id: np.ndarray
    cohort: np.ndarray
    """The cell's chemistry, or an empty text."""
    present: Present
    future: Future
    true_soh: Reals
    """[origins, horizons], NaN beyond the record."""
    true_rul_cycles: Reals
    """NaN for a cell that still runs."""
    outlooks: dict[str, Outlook]
    """By `NEW`, `REIGNING` or the name of a baseline."""


def horizon_cycles(model: Model) -> Reals:
    return np.array([max(round(model.design.typical_life_cycles * share), 1) for share in HORIZONS_IN_LIVES], float)


def back_test(history: CellHistory, draft: Model, reigning: Model | None = None) -> CellBacktest | None:
    """None for a cell that the draft could not train on."""
    fold = draft.design.folds.get(history.cell_id)
    if fold is None:
        return None
    record = Record(history)
    origins = record.origins(ORIGINS_PER_CELL, draft.design.settings.origin_cycles)
    features = features_at(history, origins, draft.reads_curves or (reigning is not None and reigning.reads_curves))
    outlooks = {NEW: draft.outlook(history, features, fold)}
    if reigning is not None:
        outlooks[REIGNING] = reigning.outlook(history, features, reigning.design.folds.get(history.cell_id, fold))
    outlooks |= {name: baseline(features.present) for name, baseline in BASELINES.items()}
    start = history.cycle[origins].astype(np.float64)
    return CellBacktest(
        cell_id=np.full(len(origins), history.cell_id, dtype=object),
        cohort=np.full(len(origins), history.labels.get("chemistry", ""), dtype=object),
        present=features.present,
        future=record.future(origins, features.present, draft.design.settings.further_targets),
        true_soh=record.true_soh(start[:, None] + horizon_cycles(draft)),
        true_rul_cycles=(np.nan if record.life is None else record.life) - start,
        outlooks=outlooks,
    )


def joined(parts: Sequence[T]) -> T:
    """Back-tests, or any of their parts, end to end."""
    first: Any = parts[0]
    if isinstance(first, dict):
        first = {name: joined([part[name] for part in parts]) for name in first}  # type: ignore[index]
    elif is_dataclass(first) and not isinstance(first, type):
        first = replace(first, **{f.name: joined([getattr(part, f.name) for part in parts]) for f in fields(first)})
    elif first is not None:
        first = np.concatenate(parts)  # type: ignore[arg-type]
    whole: T = first
    return whole


def rows_of(whole: T, rows: np.ndarray) -> T:
    """Some origins of a dataclass of arrays."""
    arrays = {name: values[rows] for name, values in vars(whole).items() if values is not None}
    return type(whole)(**vars(whole) | arrays)
