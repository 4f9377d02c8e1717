"""The user's cache of files that are slow to fetch or build. All of that user's fadecast home folders share it."""

import hashlib
import os
from pathlib import Path

HASH_DIGITS = 12


def cache_folder() -> Path:
    """Return this user's fadecast cache folder, usually ~/.cache/fadecast, creating it if needed."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fadecast"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def short_hash(*parts: bytes) -> str:
    """Return the first hexadecimal digits of the SHA-256 of the parts, for the name of a cached file."""
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:HASH_DIGITS]
