"""The cache for what is slow to fetch or build and does not depend on a home."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """Return this user's fadecast cache folder, usually ~/.cache/fadecast, creating it if needed."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fadecast"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
