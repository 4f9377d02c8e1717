"""The DAG files that the package carries, and editable copies of them."""

import re
import shutil
import sys
from pathlib import Path

from fadecast.schemas.errors import UsageError

PACKAGED_DAGS = Path(__file__).resolve().parents[2] / "dags"
SITE_FILE = "fadecast_site.py"


def copy_dags(folder: Path, home: Path) -> list[Path]:
    """Writes the files that `folder` lacks, pointed at this fadecast and `home`. Never overwrites an edited one."""
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for source in sorted(PACKAGED_DAGS.glob("fadecast_*.py")):
        if not (copy := folder / source.name).exists():
            text = source.read_text(encoding="utf-8")
            copy.write_text(_pointed_at(text, home) if source.name == SITE_FILE else text, encoding="utf-8")
            written.append(copy)
    return written


def installed_program(name: str) -> Path:
    """A command of this environment, whether or not the environment is on the PATH."""
    found = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    if found is None:
        raise UsageError(f"`{name}` is not beside {sys.executable} or on the PATH. Install fadecast with pip.")
    return Path(found).absolute()


def _pointed_at(site: str, home: Path) -> str:
    values = {"FADECAST_EXECUTABLE": str(installed_program("fadecast")), "FADECAST_HOME": str(home.absolute())}
    return re.sub(r'"(FADECAST_\w+)", "[^"]*"', lambda found: f'"{found[1]}", {values[found[1]]!r}', site)
