"""A model as a folder: readable JSON and plain arrays, with nothing in it that can run."""

import hashlib
import io
import json
from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from lstm.fade.baselines import Baseline
from lstm.fade.calibration import Calibration
from lstm.fade.design import Design
from lstm.fade.model import Model
from schemas.errors import FadecastError

# Raise it whenever features or outputs change their meaning.
FORMAT_VERSION = 1
DESCRIPTION_FILE, WEIGHTS_FILE = "model.json", "weights.npy"
FIX = "Train a new model, or go back to another with `fadecast models promote`."


class Stamp(BaseModel):
    format_version: int


class Description(Stamp):
    model_config = ConfigDict(extra="forbid")

    baseline: Baseline | None
    design: Design
    calibration: Calibration
    weight_shapes: dict[str, list[int]]
    """The weights file holds these arrays flattened, end to end, in this order."""
    sha256: str = ""
    """Of this description with this field empty, as compact JSON with sorted keys, then the weights file."""


def checksum(description: bytes, weights: bytes) -> str:
    """Of what is stored, not of what it parses to, which a later release may give more fields."""
    stored = json.loads(description) | {"sha256": ""}
    return hashlib.sha256(json.dumps(stored, sort_keys=True, separators=(",", ":")).encode() + weights).hexdigest()


def to_files(model: Model) -> dict[str, bytes]:
    """The same model always gives the same bytes."""
    names = sorted(model.weights)
    buffer = io.BytesIO()
    np.save(buffer, np.concatenate([np.empty(0), *(model.weights[name].ravel() for name in names)], dtype=np.float32))
    description = Description(
        format_version=FORMAT_VERSION,
        baseline=model.baseline,
        design=model.design,
        calibration=model.calibration,
        weight_shapes={name: list(model.weights[name].shape) for name in names},
    )
    description.sha256 = checksum(description.model_dump_json().encode(), buffer.getvalue())
    return {DESCRIPTION_FILE: description.model_dump_json(indent=1).encode(), WEIGHTS_FILE: buffer.getvalue()}


def from_files(files: Mapping[str, bytes]) -> Model:
    if missing := [name for name in (DESCRIPTION_FILE, WEIGHTS_FILE) if name not in files]:
        raise FadecastError(f"The model's folder has no {missing[0]}. {FIX}")
    description = read_description(files[DESCRIPTION_FILE])
    if checksum(files[DESCRIPTION_FILE], files[WEIGHTS_FILE]) != description.sha256:
        raise FadecastError(f"The model's files are damaged: they do not match their checksum. {FIX}")
    flat = np.load(io.BytesIO(files[WEIGHTS_FILE]), allow_pickle=False)
    weights = {}
    for name, shape in description.weight_shapes.items():
        part, flat = np.split(flat, [int(np.prod(shape))])
        weights[name] = part.reshape(shape)
    return Model(description.design, weights, description.calibration, description.baseline)


def read_description(text: bytes) -> Description:
    try:
        version = Stamp.model_validate_json(text).format_version
        if version != FORMAT_VERSION:
            raise FadecastError(f"The model is in format {version}, and this fadecast reads {FORMAT_VERSION}. {FIX}")
        return Description.model_validate_json(text)
    except ValidationError as error:
        raise FadecastError(f"The model's {DESCRIPTION_FILE} is damaged: {error.errors()[0]['msg']}. {FIX}") from None
