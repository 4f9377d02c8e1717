"""A model as a folder: readable JSON and a plain array, with nothing in it that can run."""

import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fadecast.lstm.fade.calibration import Calibration
from fadecast.lstm.fade.design import Design
from fadecast.lstm.fade.model import Model
from fadecast.lstm.networks.network import flatten, unflatten
from fadecast.schemas.errors import FadecastError, OutdatedModelError

# Raise it whenever the network, its inputs or its outputs change. Earlier models are then fitted again from the lake.
FORMAT_VERSION = 4
DESCRIPTION_FILE, WEIGHTS_FILE = "model.json", "weights.npy"
FIX = "Train a new model, or go back to another with `fadecast models promote`."


def to_files(model: Model) -> dict[str, bytes]:
    """The same model always gives the same bytes."""
    weights = io.BytesIO()
    np.save(weights, flatten(model.network, model.weights))
    description = {
        "format_version": FORMAT_VERSION,
        "is_tuned": model.is_tuned,
        "design": model.design.model_dump(mode="json"),
        "calibration": model.calibration.model_dump(mode="json"),
    }
    description["sha256"] = _checksum(description, weights.getvalue())
    return {WEIGHTS_FILE: weights.getvalue(), DESCRIPTION_FILE: json.dumps(description, indent=1).encode()}


def from_files(files: Mapping[str, bytes]) -> Model:
    if missing := [name for name in (DESCRIPTION_FILE, WEIGHTS_FILE) if name not in files]:
        raise FadecastError(f"The model's folder has no {missing[0]}. {FIX}")
    try:
        description = json.loads(files[DESCRIPTION_FILE])
        version = int(description["format_version"])
    except (ValueError, KeyError, TypeError):
        raise FadecastError(f"The model's {DESCRIPTION_FILE} is damaged. {FIX}") from None
    if version > FORMAT_VERSION:
        raise FadecastError(f"The model is in format {version}, and this fadecast reads up to {FORMAT_VERSION}. {FIX}")
    if _checksum(description, files[WEIGHTS_FILE]) != description.get("sha256"):
        raise FadecastError(f"The model's files are damaged: they do not match their checksum. {FIX}")
    if version < FORMAT_VERSION:
        raise OutdatedModelError(f"The model is in format {version}. `fadecast models promote` fits it again.")
    blank = Model(
        {}, Design(**description["design"]), description["is_tuned"], Calibration(**description["calibration"])
    )
    return replace(
        blank, weights=unflatten(blank.network, np.load(io.BytesIO(files[WEIGHTS_FILE]), allow_pickle=False))
    )


def _checksum(description: Mapping[str, Any], weights: bytes) -> str:
    """Of the description with an empty checksum, as compact JSON with sorted keys, and then the weights file."""
    text = json.dumps({**description, "sha256": ""}, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode() + weights).hexdigest()
