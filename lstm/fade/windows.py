"""One cell's training windows: what was known at an origin, beside what followed."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lstm.fade.design import Design
from lstm.fade.features import features_at
from lstm.fade.history import CellHistory
from lstm.fade.inputs import unscaled_inputs
from lstm.fade.outlook import anchors
from lstm.fade.targets import Record
from lstm.networks.encoder import Inputs
from lstm.training.problem import Windows

# Some windows have the threshold moved up by a share of the first headroom, so that any cell may have its own.
WINDOWS_BY_SHIFT = {0.0: 64, 0.2: 10, 0.45: 8, -0.3: 8}
# In a larger fleet each cell is drawn so seldom that one threshold and a few windows are enough.
LARGE_FLEET, WINDOWS_IN_LARGE_FLEET = 500, 32
# A running cell's own trend is trusted by this power of the share of its life that is on record.
TRUST_POWER = 3


def training_windows(design: Design, history: CellHistory) -> Windows:
    counts = WINDOWS_BY_SHIFT
    if len(design.folds) > LARGE_FLEET:
        lots = [shift for shift, count in counts.items() for _ in range(count)]
        counts = {lots[zlib.crc32(history.cell_id.encode()) % len(lots)]: WINDOWS_IN_LARGE_FLEET}
    headroom, parts = float(np.median(history.soh[:5])) - history.threshold, []
    for shift, count in counts.items():
        record = Record(replace(history, threshold=history.threshold + shift * headroom))
        # A test that was stopped at its own threshold says little of a lower one.
        if len(record.origins(count, design.settings.origin_cycles)) and (shift >= 0 or record.life is not None):
            parts.append(windows_of(design, record, count))
    return end_to_end(parts) if parts else windows_of(design, Record(history), WINDOWS_IN_LARGE_FLEET)


def windows_of(design: Design, record: Record, most: int) -> Windows:
    history, origins = record.history, record.origins(most, design.settings.origin_cycles)
    features = features_at(history, origins, with_curves=design.curves is not None)
    future = record.future(origins, features.present, design.settings.further_targets)
    life_anchor, drop_anchor = anchors(features.present)
    drops, known = np.nan_to_num(future.drops), np.isfinite(future.drops)
    drops[:, 0] = np.where(known[:, 0], drops[:, 0], future.guessed_drops)
    cycles_left = record.trend.cycles_to_lose(np.maximum(record.present_soh - history.threshold, 0))
    targets = {
        "life_anchor": life_anchor,
        "log_ages": future.log_ages,
        "reached": future.reached,
        "guessed_log_ages": future.guessed_log_ages,
        "guess_weight": np.full((len(origins), 1), (record.age / (record.age + cycles_left)) ** TRUST_POWER),
        "drop_anchor": drop_anchor,
        "drops": drops.reshape(len(origins), -1),
        "drops_known": known.reshape(len(origins), -1),
    }
    inputs = unscaled_inputs(design, history, features)
    return Windows(inputs, {name: values.astype(np.float32) for name, values in targets.items()})


def end_to_end(parts: Sequence[Windows]) -> Windows:
    inputs = zip(*(part.inputs for part in parts), strict=True)
    return Windows(
        Inputs(*(np.concatenate(arrays) for arrays in inputs if arrays[0] is not None)),
        {name: np.concatenate([part.targets[name] for part in parts]) for name in parts[0].targets},
    )
