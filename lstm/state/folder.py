"""How a state model is stored: as one readable JSON file with a checksum, which holds nothing that can run."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from fadecast.lstm.networks.state_network import StateNetwork
from fadecast.lstm.state.circuit import Circuit, Kind, Range
from fadecast.lstm.state.model import BandCalibration, StateModel
from fadecast.schemas.errors import FadecastError

# Raise it whenever features, outputs, terms or fields are added. Those that there are never change their meaning.
FORMAT_VERSION = 3
MODEL_FILE = "model.json"
CHECKSUM_FILE = "model.sha256"
FIX = "Train a new model, or go back to another with `fadecast models promote`."


def to_files(model: StateModel) -> dict[str, bytes]:
    """Return the contents of the model's files, by name. The same model always gives the same bytes."""
    content = json.dumps({"format_version": FORMAT_VERSION} | asdict(model), default=np.ndarray.tolist).encode()
    return {MODEL_FILE: content, CHECKSUM_FILE: _checksum(content)}


def from_files(files: Mapping[str, bytes]) -> StateModel:
    """Return the model that these files hold. Raise `FadecastError` if they are damaged or of a newer format."""
    content = files.get(MODEL_FILE, b"")
    if _checksum(content) != files.get(CHECKSUM_FILE):
        raise FadecastError(f"Its {MODEL_FILE} is missing or damaged. {FIX}")
    stored = json.loads(content)
    if (version := stored["format_version"]) > FORMAT_VERSION:
        raise FadecastError(f"The model is in format {version}, and this fadecast reads up to {FORMAT_VERSION}. {FIX}")
    return StateModel(
        circuits=tuple(map(_parse_circuit, stored["circuits"])),
        network=StateNetwork(**stored["network"]),
        weights={name: np.array(values, np.float32) for name, values in stored["weights"].items()},
        calibration=tuple(
            BandCalibration(trust, tuple(widening), added_width)
            for trust, widening, added_width in stored["calibration"]
        ),
    )


def _checksum(content: bytes) -> bytes:
    """Return the SHA-256 of `content`, as hexadecimal digits."""
    return hashlib.sha256(content).hexdigest().encode()


def _parse_circuit(stored: dict[str, Any]) -> Circuit:
    """Return the circuit that a JSON object describes. Fields that an older format lacks take their defaults."""
    fields: dict[str, Any] = stored | {
        "kind": Kind(*stored["kind"]),
        "temperatures_c": tuple(stored["temperatures_c"]),
        "table": np.array(stored["table"], np.float32),
        "thermal_table": np.array(stored["thermal_table"], np.float32),
        "seen_voltage_v": Range(*stored["seen_voltage_v"]),
        "seen_current_a": Range(*stored["seen_current_a"]),
        "seen_temperature_c": Range(*stored["seen_temperature_c"]),
    }
    return Circuit(**fields)
