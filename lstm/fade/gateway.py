"""What an exported model reads and answers, in words for a gateway's author and as code to check against."""

from typing import Any

import numpy as np

from lstm.fade.features import (
    BELIEVED_DEVIATION,
    LEAST_HEADROOM,
    SMALL_CHANGE,
    STEP_EDGES,
    STEPS,
    TREND_SPANS,
    features_at,
)
from lstm.fade.history import CellHistory
from lstm.fade.inputs import unscaled_inputs
from lstm.fade.model import Model
from lstm.fade.targets import RUNGS
from lstm.fade.voltage import CURVE_POINTS, CURVE_ROWS
from lstm.networks.arrays import Floats

TERMS = {
    "level": "SOH without dips: at each reading, the end of a median line through the last 5 to 21 readings.",
    "age": "Cycles from the first reading to the last, both included.",
    "trace": f"SOH, clipped to within {BELIEVED_DEVIATION} of level, with straight lines between readings.",
    "mean(a, b)": "The mean of trace from a to b, as shares of the history counted back from the last reading.",
    "step": "Step i holds mean(step_edges[i], step_edges[i + 1]). The oldest comes first.",
    "fade(s)": "(mean(s, s/2) - mean(s/2, 0)) / (s/2)",
    "squash(x)": f"asinh(x / {SMALL_CHANGE})",
    "headroom": f"max(last level - threshold, {LEAST_HEADROOM})",
    "unknown": "Pass NaN for a value that the gateway does not have.",
    "reference": "lstm.fade.gateway.gateway_inputs(model, history) computes every input.",
}
MEANINGS = {
    "above_present": "squash(step - last level)",
    "below_start": "squash(first step - step)",
    "fade": "squash(the derivative of step by ages_ago, as numpy.gradient takes it)",
    "bend": "squash(that derivative - its mean over the steps)",
    "speeding_up": "squash(fade(0.25) - fade(0.75))",
    "rise": "squash(the highest trace so far - the first)",
    "ages_ago": "The middle of the step's two edges.",
    "log_age": "ln(age)",
    "start_soh": "The first step.",
    "log_headroom": "ln(headroom)",
    **{f"fade_{name}": f"squash(fade({span}))" for name, span in TREND_SPANS.items()},
    "condition": "The cell's value, as in cells.csv.",
    "label": "1 if the cell has this label, else 0.",
    "channel": (
        "From the column's trailing median of five: now is mean(0.15, 0), since_start is now - mean(1, 0.85), "
        "of_late is now - mean(0.4, 0.15)."
    ),
    "curves": "A measure of the discharge curve's shift, from lstm.fade.voltage.describe.",
}


def gateway_contract(model: Model) -> dict[str, Any]:
    design = model.design

    def columns(names: list[str]) -> dict[str, str]:
        return {name: MEANINGS[name.partition(":")[0]] for name in names}

    present = {"age": "age", "headroom": "headroom"}
    inputs: dict[str, Any] = {
        "present": {"shape": [len(present)], "columns": present},
        "sequence": {"shape": [STEPS, len(design.steps)], "columns": columns(list(design.steps))},
        "context": {"shape": [len(design.facts)], "columns": columns(list(design.facts))},
    }
    if model.reads_curves:
        meaning = "The shift of the discharge curve since early life, from lstm.fade.voltage.voltage_features."
        inputs["curves"] = {"shape": [CURVE_ROWS, CURVE_POINTS], "meaning": meaning}
    outputs = {
        "rul_cycles": {"shape": [3], "meaning": "P10, P50 and P90 of the cycles until end of life."},
        "rung_cycles": {"shape": [3, len(RUNGS)], "meaning": "The same until SOH is last level - rungs * headroom."},
    }
    constants = {"step_edges": STEP_EDGES.tolist(), "rungs": RUNGS.tolist()}
    return {"type": "float32", "inputs": inputs, "outputs": outputs, "terms": TERMS, **constants}


def gateway_inputs(model: Model, history: CellHistory) -> dict[str, Floats]:
    """The exported model's inputs for a forecast from a cell's last reading."""
    features = features_at(history, np.array([len(history.cycle) - 1]), model.reads_curves)
    arrays = unscaled_inputs(model.design, history, features)._asdict()
    present = features.present
    arrays["present"] = np.column_stack([present.age, present.headroom])
    return {name: values[0].astype(np.float32) for name, values in arrays.items() if values is not None}
