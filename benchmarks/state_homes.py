"""A home that has trained a state model."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from fadecast.infra.airflow.dag_files import installed_program
from fadecast.schemas.settings import Settings, load_settings

Figures = dict[str, dict[str, float]]


def trained_home(folder: Path, fill_inbox: Callable[[Path], None]) -> Settings:
    """Loads the inbox and trains with the default settings, unless the folder already has a home."""
    inbox, home = folder / "train", folder / "home"
    if not home.exists():
        inbox.mkdir(parents=True, exist_ok=True)
        fill_inbox(inbox)
        for words in (["load", str(inbox)], ["job", "train_state"]):
            subprocess.run([installed_program("fadecast"), *words, "--home", home], check=True, stdout=sys.stderr)
    return load_settings(home, {})
