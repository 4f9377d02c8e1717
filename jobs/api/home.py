"""The default home. A home is the folder with `fadecast.toml`, and with the tables and models of the nightly runs.

This module imports little, so that `--help` stays quick.
"""

import os

DEFAULT_HOME = "fadecast-home"


def default_home(fallback: str = DEFAULT_HOME) -> str:
    """Return the home to use when none is named: the value of $FADECAST_HOME, or else `fallback`."""
    return os.environ.get("FADECAST_HOME") or fallback
