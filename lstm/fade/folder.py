"""A model as a folder: readable JSON and plain arrays, with nothing in it that can run."""

import hashlib
import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from fadecast.lstm.fade.calibration import Calibration
from fadecast.lstm.fade.design import Design
from fadecast.lstm.fade.format_1 import design as format_1
from fadecast.lstm.fade.format_1.model import Format1Model
from fadecast.lstm.fade.model import Model
from fadecast.lstm.networks.arrays import Weights
from fadecast.schemas.errors import FadecastError

# Raise it whenever inputs or outputs change their meaning, and keep the code that reads the formats before it.
FORMAT_VERSION = 2
DESCRIPTION_FILE, WEIGHTS_FILE = "model.json", "weights.npy"
FIX = "Train a new model, or go back to another with `fadecast models promote`."


def to_files(model: Model) -> dict[str, bytes]:
    """The same model always gives the same bytes. It holds its own copy of the prior, which a release may change."""
    weights = {f"{part}:{name}": array for part in ("prior", "tuned") for name, array in getattr(model, part).items()}
    names, buffer = sorted(weights), io.BytesIO()
    np.save(buffer, np.concatenate([weights[name].ravel() for name in names], dtype=np.float32))
    description: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "design": model.design.model_dump(mode="json") if model.design else None,
        "calibration": model.calibration.model_dump(mode="json"),
        # The weights file holds these arrays flattened, end to end, in this order.
        "weight_shapes": {name: weights[name].shape for name in names},
    }
    description["sha256"] = _checksum(description, buffer.getvalue())
    return {DESCRIPTION_FILE: json.dumps(description, indent=1).encode(), WEIGHTS_FILE: buffer.getvalue()}


def from_files(files: Mapping[str, bytes]) -> Model | Format1Model:
    if missing := [name for name in (DESCRIPTION_FILE, WEIGHTS_FILE) if name not in files]:
        raise FadecastError(f"The model's folder has no {missing[0]}. {FIX}")
    description = _read_description(files[DESCRIPTION_FILE])
    if _checksum(description, files[WEIGHTS_FILE]) != description.get("sha256"):
        raise FadecastError(f"The model's files are damaged: they do not match their checksum. {FIX}")
    weights = _read_weights(files[WEIGHTS_FILE], description["weight_shapes"])
    design, calibration = description["design"], description["calibration"]
    if description["format_version"] == 1:
        baseline = description["baseline"]
        return Format1Model(format_1.Design(**design), weights, format_1.Calibration(**calibration), baseline)
    prior, tuned = (
        {name.removeprefix(part): array for name, array in weights.items() if name.startswith(part)}
        for part in ("prior:", "tuned:")
    )
    return Model(prior, Design(**design) if design else None, tuned, Calibration(**calibration))


def _checksum(description: Mapping[str, Any], weights: bytes) -> str:
    """Of the description with an empty checksum, as compact JSON with sorted keys, and then the weights file."""
    text = json.dumps({**description, "sha256": ""}, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode() + weights).hexdigest()


def _read_description(text: bytes) -> dict[str, Any]:
    try:
        description: dict[str, Any] = json.loads(text)
        version = description["format_version"]
    except (ValueError, KeyError, TypeError):
        raise FadecastError(f"The model's {DESCRIPTION_FILE} is damaged. {FIX}") from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise FadecastError(f"The model is in format {version}, and this fadecast reads up to {FORMAT_VERSION}. {FIX}")
    return description


def _read_weights(content: bytes, shapes: Mapping[str, list[int]]) -> Weights:
    flat, weights = np.load(io.BytesIO(content), allow_pickle=False), {}
    for name, shape in shapes.items():
        part, flat = np.split(flat, [int(np.prod(shape))])
        weights[name] = part.reshape(shape)
    return weights
