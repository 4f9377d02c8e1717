"""A state model as a folder: one readable JSON file with a checksum, and nothing in it that can run."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from fadecast.lstm.networks.state_network import StateNetwork
from fadecast.lstm.state.circuit import Circuit, Kind, Range
from fadecast.lstm.state.model import Calibration, Model
from fadecast.schemas.errors import FadecastError

# Raise it whenever features, outputs or fields are added. Those that there are never change their meaning.
FORMAT_VERSION = 2
MODEL_FILE, CHECKSUM_FILE = "model.json", "model.sha256"
FIX = "Train a new model, or go back to another with `fadecast models promote`."


def to_files(model: Model) -> dict[str, bytes]:
    """The same model always gives the same bytes."""
    content = json.dumps({"format_version": FORMAT_VERSION} | asdict(model), default=np.ndarray.tolist).encode()
    return {MODEL_FILE: content, CHECKSUM_FILE: hashlib.sha256(content).hexdigest().encode()}


def from_files(files: Mapping[str, bytes]) -> Model:
    content = files.get(MODEL_FILE, b"")
    if hashlib.sha256(content).hexdigest().encode() != files.get(CHECKSUM_FILE):
        raise FadecastError(f"Its {MODEL_FILE} is missing or damaged. {FIX}")
    stored = json.loads(content)
    if (version := stored["format_version"]) > FORMAT_VERSION:
        raise FadecastError(f"The model is in format {version}, and this fadecast reads up to {FORMAT_VERSION}. {FIX}")
    return Model(
        tuple(map(_circuit, stored["circuits"])),
        StateNetwork(**stored["network"]),
        {name: np.array(values, np.float32) for name, values in stored["weights"].items()},
        tuple(Calibration(trust, tuple(widening), unseen) for trust, widening, unseen in stored["calibration"]),
    )


def _circuit(stored: dict[str, Any]) -> Circuit:
    tables = {name: np.array(stored[name], np.float32) for name in ("table", "thermal_table")}
    ranges = {name: Range(*values) for name, values in stored.items() if name.startswith("seen_")}
    others = {"kind": Kind(*stored["kind"]), "temperatures_c": tuple(stored["temperatures_c"])}
    fields: dict[str, Any] = {**stored, **tables, **ranges, **others}
    return Circuit(**fields)
