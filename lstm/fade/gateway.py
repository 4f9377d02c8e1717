"""The inputs and outputs of an exported model: described for a gateway's author, and as reference code."""

from typing import Any

import numpy as np

from fadecast.lstm.fade.batch import OriginBatch
from fadecast.lstm.fade.cleaning import (
    CHECKUP_GAP,
    CHECKUP_OUTLIER_SOH,
    MAX_DEVIATION_SOH,
    MAX_WINDOW,
    MIN_WINDOW,
    TOLERATED_STEPS,
)
from fadecast.lstm.fade.extra_features import curve_inputs, extra_feature_columns
from fadecast.lstm.fade.features import CONTEXT, SEQUENCE, SMALL_CHANGE, STEP_EDGES, STEPS, cell_features
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.lstm.fade.voltage import CURVE_POINTS, CURVE_ROWS
from fadecast.schemas.arrays import Floats

# Headroom is the SOH that a cell has left above its threshold. The export gives the cycles until each of these shares
# of it is lost. The contract calls them rungs.
HEADROOM_SHARES = np.array([0.02, 0.05, 0.1, 0.17, 0.26, 0.37, 0.5, 0.65, 0.82, 1.0], np.float32)
MIN_HEADROOM = 0.0005
# The terms in which the contract defines the inputs.
TERMS = {
    "age": "Cycles from the first reading to the last, both included.",
    "trace": (
        f"SOH, clipped to within {MAX_DEVIATION_SOH} of a median line through the last {MIN_WINDOW} to {MAX_WINDOW} "
        "readings, with straight lines between readings. "
        f"A reading after two consecutive gaps of {CHECKUP_GAP} cycles or more is a check-up, and is taken as it is. "
        "But the previous reading replaces it if it differs from both that and the older one before by over "
        f"{CHECKUP_OUTLIER_SOH} + {TOLERATED_STEPS} * max(older - previous, 0)."
    ),
    "mean(a, b)": "The mean of trace from a to b, as shares of the history counted back from the last reading.",
    "step": "Step i holds mean(step_edges[i], step_edges[i + 1]). The oldest comes first.",
    "fade(s)": "(mean(s, s/2) - mean(s/2, 0)) / (s/2)",
    "squash(x)": f"asinh(x / {SMALL_CHANGE})",
    "headroom": f"max(the last value of trace - threshold, {MIN_HEADROOM})",
    "unknown": "Pass NaN for a value that the gateway does not have.",
    "reference": "fadecast.lstm.fade.gateway.gateway_inputs(model, history) computes every input.",
}
EXTRA_MEANINGS = {
    "condition": "The cell's value, as in cells.csv.",
    "label": "1 if the cell has this label, else 0.",
    "curves": "The shift of the discharge curve since early life, from fadecast.lstm.fade.voltage.shift_maps.",
}


def gateway_contract(model: FadeModel) -> dict[str, Any]:
    """Return the shape and meaning of each input and output of the exported model, ready to be written as JSON."""
    sequence = {name: meaning for name, (_, _, meaning) in SEQUENCE.items()}
    context = {name: meaning for name, (_, _, meaning) in CONTEXT.items()}
    context |= {name: EXTRA_MEANINGS[name.partition(":")[0]] for name in model.extra_scales}
    inputs: dict[str, Any] = {
        "present": {"shape": [2], "columns": {"age": "age", "headroom": "headroom"}},
        "sequence": {"shape": [STEPS, len(sequence)], "columns": sequence},
        "context": {"shape": [len(context)], "columns": context},
    }
    if model.reads_curves:
        inputs["curves"] = {"shape": [CURVE_ROWS, CURVE_POINTS], "meaning": EXTRA_MEANINGS["curves"]}
    outputs = {
        "rul_cycles": {"shape": [3], "meaning": "P10, P50 and P90 of the cycles until end of life."},
        "rung_cycles": {"shape": [3, len(HEADROOM_SHARES)], "meaning": "The same until rungs * headroom is lost."},
    }
    constants = {"step_edges": STEP_EDGES.tolist(), "rungs": HEADROOM_SHARES.tolist()}
    return {"type": "float32", "inputs": inputs, "outputs": outputs, "terms": TERMS, **constants}


def gateway_inputs(model: FadeModel, history: CellHistory) -> dict[str, Floats]:
    """Return the exported model's inputs, by name, for a forecast from the cell's last reading."""
    batch = OriginBatch.latest([history], SiblingPool())
    sequence, context = cell_features(batch.origins)
    extra = extra_feature_columns(batch, model.extra_scales)
    headroom = np.maximum(batch.origins.soh - history.threshold, MIN_HEADROOM)
    arrays: dict[str, np.ndarray] = {
        "present": np.column_stack([batch.origins.age, headroom]),
        "sequence": np.stack([sequence[name] for name in SEQUENCE], axis=-1),
        "context": np.stack([*(context[name] for name in CONTEXT), *extra.values()], axis=-1),
    }
    if model.reads_curves:
        arrays["curves"] = curve_inputs(batch)
    return {name: values[0].astype(np.float32) for name, values in arrays.items()}
