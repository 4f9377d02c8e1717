"""A hash of what a model is trained from. While it stays the same, training again would repeat earlier work."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from importlib import resources
from importlib.resources.abc import Traversable


def fingerprint(data: object, code: Sequence[str] = ()) -> str:
    """Of anything that JSON can hold, and of the source and the weights in the packages that `code` names."""
    digest = hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode())
    for package in code:
        for content in _files(resources.files(package)):
            digest.update(content)
    return digest.hexdigest()[:24]


def _files(package: Traversable) -> Iterator[bytes]:
    for entry in sorted(package.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _files(entry)
        elif entry.name.endswith((".py", ".npy")):
            yield entry.read_bytes()
