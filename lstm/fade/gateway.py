"""What an exported model reads and answers, in words for a gateway's author and as code to check against."""

from typing import Any

import numpy as np

from fadecast.lstm.fade.features import FINEST_GAP, SMALL_CHANGE, STEP_EDGES, STEPS, TREND_SPANS, history_features
from fadecast.lstm.fade.fleet import SiblingPool
from fadecast.lstm.fade.format_1.inputs import LEAST_HEADROOM, present_at, unscaled_inputs
from fadecast.lstm.fade.format_1.model import Format1Model
from fadecast.lstm.fade.format_1.outputs import HEADROOM_SHARES
from fadecast.lstm.fade.further import further_features, with_missing
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.level import BELIEVED_DEVIATION, CHECKUP_GAP
from fadecast.lstm.fade.model import Model
from fadecast.lstm.fade.observation import Observation
from fadecast.lstm.fade.prior import CONTEXT_SCALES, SEQUENCE_SCALES
from fadecast.lstm.fade.voltage import CURVE_POINTS, CURVE_ROWS
from fadecast.lstm.networks.arrays import Floats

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
    "reference": "fadecast.lstm.fade.gateway.gateway_inputs(model, history) computes every input.",
}
FORMAT_2_TERMS = {
    "trace": f"{TERMS['trace']} A reading {CHECKUP_GAP} cycles or more after the last is taken as it is.",
    "last level": "The last value of trace.",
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
    "first_drop": "squash(the first value of trace - the first step)",
    "below_peak": "The highest step - last level.",
    "roughness": "squash(the mean size of the change in that derivative from step to step)",
    "log_gap": f"ln(max(cycles between the last two readings / age, {FINEST_GAP:.4f}))",
    "in_storage": "1 if the cell is in storage and every cycle here is a day, else 0.",
    "condition": "The cell's value, as in cells.csv.",
    "label": "1 if the cell has this label, else 0.",
    "channel": (
        "From the column's trailing median of five: now is mean(0.15, 0), since_start is now - mean(1, 0.85), "
        "of_late is now - mean(0.4, 0.15)."
    ),
    "curves": "A measure of the discharge curve's shift, from fadecast.lstm.fade.voltage.describe.",
}


def gateway_contract(model: Model | Format1Model) -> dict[str, Any]:
    sequence = list(SEQUENCE_SCALES if isinstance(model, Model) else model.design.steps)
    context = _context_names(model)

    def columns(names: list[str]) -> dict[str, str]:
        return {name: MEANINGS[name.partition(":")[0]] for name in names}

    present = {"age": "age", "headroom": "headroom"}
    inputs: dict[str, Any] = {
        "present": {"shape": [len(present)], "columns": present},
        "sequence": {"shape": [STEPS, len(sequence)], "columns": columns(sequence)},
        "context": {"shape": [len(context)], "columns": columns(context)},
    }
    if model.reads_curves:
        meaning = "The shift of the discharge curve since early life, from fadecast.lstm.fade.voltage.voltage_features."
        inputs["curves"] = {"shape": [CURVE_ROWS, CURVE_POINTS], "meaning": meaning}
    outputs = {
        "rul_cycles": {"shape": [3], "meaning": "P10, P50 and P90 of the cycles until end of life."},
        "rung_cycles": {
            "shape": [3, len(HEADROOM_SHARES)],
            "meaning": "The same until SOH is last level - rungs * headroom.",
        },
    }
    constants = {"step_edges": STEP_EDGES.tolist(), "rungs": HEADROOM_SHARES.tolist()}
    terms = TERMS | FORMAT_2_TERMS if isinstance(model, Model) else TERMS
    return {"type": "float32", "inputs": inputs, "outputs": outputs, "terms": terms, **constants}


def gateway_inputs(model: Model | Format1Model, history: CellHistory) -> dict[str, Floats]:
    """The exported model's inputs for a forecast from a cell's last reading."""
    seen = Observation.latest(history, SiblingPool())
    if isinstance(model, Format1Model):
        present = present_at(model.design, history, seen.readings)
        arrays, headroom = unscaled_inputs(model.design, present)._asdict(), present.headroom
    else:
        sequence, context = history_features(seen.origins, seen.origins.level)
        further, curves = further_features(history, seen.readings, model.reads_curves)
        context |= further | {"in_storage": np.array([history.in_storage])}
        arrays = {
            "sequence": np.stack([sequence[name] for name in SEQUENCE_SCALES], axis=-1),
            "context": np.stack(list(with_missing(context, _context_names(model), 1).values()), axis=-1),
            "curves": curves if model.reads_curves else None,
        }
        headroom = np.maximum(seen.origins.level - history.threshold, LEAST_HEADROOM)
    arrays["present"] = np.column_stack([seen.origins.age, headroom])
    return {name: values[0].astype(np.float32) for name, values in arrays.items() if values is not None}


def _context_names(model: Model | Format1Model) -> list[str]:
    if isinstance(model, Format1Model):
        return list(model.design.facts)
    return [*CONTEXT_SCALES, *(model.design.scales if model.design and model.tuned else [])]
