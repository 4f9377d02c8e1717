"""A hash of what a model is trained from. While it stays the same, training again would repeat earlier work."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from importlib import resources
from importlib.resources.abc import Traversable


def fingerprint(data: object, code: Sequence[str] = ()) -> str:
    """Return a short hash of `data` as JSON, and of the source and weight files of the packages that `code` names."""
    digest = hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode())
    for package in code:
        for content in _read_code_files(resources.files(package)):
            digest.update(content)
    return digest.hexdigest()[:24]


def _read_code_files(package: Traversable) -> Iterator[bytes]:
    """Yield the content of each `.py` and `.npy` file in the package and its subfolders, in order of name."""
    for entry in sorted(package.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _read_code_files(entry)
        elif entry.name.endswith((".py", ".npy")):
            yield entry.read_bytes()
