"""Prepares a home with a trained state model, for the benchmarks of that model."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from fadecast.infra.airflow.dag_files import installed_program
from fadecast.schemas.settings import Settings, load_settings


def prepare_home(folder: Path, fill_inbox: Callable[[Path], None]) -> Settings:
    """Return the settings of a home in `folder` that has trained a state model with the default settings.

    Unless that home is there already, `fill_inbox` writes the logs into the inbox that it is given.
    """
    inbox = folder / "train"
    home = folder / "home"
    if not home.exists():
        inbox.mkdir(parents=True, exist_ok=True)
        fill_inbox(inbox)
        for arguments in (["load", str(inbox)], ["job", "train_state"]):
            subprocess.run([installed_program("fadecast"), *arguments, "--home", home], check=True, stdout=sys.stderr)
    return load_settings(home, {})
