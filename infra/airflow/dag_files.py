"""The DAG files that the package carries, and editable copies of them."""

import shutil
import sys
from pathlib import Path

from fadecast.schemas.errors import UsageError

PACKAGED_DAGS = Path(__file__).resolve().parents[2] / "dags"
SITE_FILE = "fadecast_site.py"
# The two defaults as the packaged site file spells them.
DEFAULT_EXECUTABLE = '"FADECAST_EXECUTABLE", "fadecast"'
DEFAULT_HOME = '"FADECAST_HOME", "fadecast-home"'


def copy_dags(folder: Path, home: Path) -> list[Path]:
    """Copy the DAG files that `folder` lacks into it, and return the new files. An existing one is never overwritten.

    The copies use this installation's `fadecast` executable and `home`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for source in sorted(PACKAGED_DAGS.glob("fadecast_*.py")):
        copy = folder / source.name
        if copy.exists():
            continue
        text = source.read_text(encoding="utf-8")
        if source.name == SITE_FILE:
            text = _fill_in_site_paths(text, home)
        copy.write_text(text, encoding="utf-8")
        written.append(copy)
    return written


def installed_program(name: str) -> Path:
    """Return the path of a program in this Python environment, or else on the PATH. Raise UsageError if neither."""
    found = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    if found is None:
        raise UsageError(f"`{name}` is not beside {sys.executable} or on the PATH. Install fadecast with pip.")
    return Path(found).absolute()


def _fill_in_site_paths(site_source: str, home: Path) -> str:
    """Return the source of fadecast_site.py with absolute paths as its default executable and home."""
    executable = installed_program("fadecast")
    site_source = site_source.replace(DEFAULT_EXECUTABLE, f'"FADECAST_EXECUTABLE", {str(executable)!r}')
    return site_source.replace(DEFAULT_HOME, f'"FADECAST_HOME", {str(home.absolute())!r}')
