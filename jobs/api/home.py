"""The home that commands and Python calls use when none is named. It imports little, so that `--help` stays quick."""

import os

DEFAULT_HOME = "fadecast-home"


def default_home(fallback: str = DEFAULT_HOME) -> str:
    """Return the folder in $FADECAST_HOME, or else `fallback`."""
    return os.environ.get("FADECAST_HOME") or fallback
