"""A home whose night has trained a state model."""

import subprocess
from collections.abc import Callable
from pathlib import Path

from fadecast.infra.airflow.dag_files import installed_program
from fadecast.schemas.settings import Settings, load_settings

Figures = dict[str, dict[str, float]]


def trained_home(folder: Path, fill_inbox: Callable[[Path], None]) -> Settings:
    """Runs a night with the default settings, unless the folder already has a home."""
    inbox, home = folder / "train", folder / "home"
    if not home.exists():
        inbox.mkdir(parents=True, exist_ok=True)
        fill_inbox(inbox)
        subprocess.run([installed_program("fadecast"), "run", inbox, "--home", home], check=True)
    return load_settings(home, {})
