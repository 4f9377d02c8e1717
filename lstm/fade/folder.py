"""Saves and loads a fade model as a folder of readable JSON and a plain array, which cannot hold executable code."""

import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fadecast.lstm.fade.calibration import Calibration
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.spec import ModelSpec
from fadecast.lstm.networks.network import flatten, unflatten
from fadecast.schemas.errors import FadecastError, OutdatedModelError

# Raise it whenever the network, its inputs or its outputs change. Earlier models are then fitted again from the lake.
FORMAT_VERSION = 4
DESCRIPTION_FILE, WEIGHTS_FILE = "model.json", "weights.npy"
ADVICE = "Train a new model, or go back to another with `fadecast models promote`."


def to_files(model: FadeModel) -> dict[str, bytes]:
    """Return the contents of the model's files, by file name. The same model always gives the same bytes."""
    weights = io.BytesIO()
    np.save(weights, flatten(model.network, model.weights))
    description = {
        "format_version": FORMAT_VERSION,
        "is_tuned": model.is_tuned,
        "design": model.spec.model_dump(mode="json"),
        "calibration": model.calibration.model_dump(mode="json"),
    }
    description["sha256"] = _checksum(description, weights.getvalue())
    return {WEIGHTS_FILE: weights.getvalue(), DESCRIPTION_FILE: json.dumps(description, indent=1).encode()}


def from_files(files: Mapping[str, bytes]) -> FadeModel:
    """Return the model that these files hold.

    Raises:
        OutdatedModelError: The model is in an earlier format.
        FadecastError: A file is missing or damaged, or the format is newer than this release reads.
    """
    if missing := [name for name in (DESCRIPTION_FILE, WEIGHTS_FILE) if name not in files]:
        raise FadecastError(f"The model's folder has no {missing[0]}. {ADVICE}")
    try:
        description = json.loads(files[DESCRIPTION_FILE])
        version = int(description["format_version"])
    except (ValueError, KeyError, TypeError):
        raise FadecastError(f"The model's {DESCRIPTION_FILE} is damaged. {ADVICE}") from None
    if version > FORMAT_VERSION:
        problem = f"The model is in format {version}, and this fadecast reads up to {FORMAT_VERSION}."
        raise FadecastError(f"{problem} {ADVICE}")
    if _checksum(description, files[WEIGHTS_FILE]) != description.get("sha256"):
        raise FadecastError(f"The model's files are damaged: they do not match their checksum. {ADVICE}")
    if version < FORMAT_VERSION:
        raise OutdatedModelError(f"The model is in format {version}. `fadecast models promote` fits it again.")
    model = FadeModel(
        weights={},
        spec=ModelSpec(**description["design"]),
        is_tuned=description["is_tuned"],
        calibration=Calibration(**description["calibration"]),
    )
    flat_weights = np.load(io.BytesIO(files[WEIGHTS_FILE]), allow_pickle=False)
    return replace(model, weights=unflatten(model.network, flat_weights))


def _checksum(description: Mapping[str, Any], weights: bytes) -> str:
    """Return the SHA-256 of the description, as compact sorted JSON with an empty checksum, followed by the weights."""
    text = json.dumps({**description, "sha256": ""}, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode() + weights).hexdigest()
