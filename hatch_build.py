"""The build hook that puts the top-level folders of code into the one package `fadecast`.

In a checkout, `fadecast/` holds a symbolic link to each of them. A source zip, or a clone without symbolic links, has
small text files in their place, so wheels and source distributions are built from the real folders.
"""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "fadecast"
CODE_FOLDERS = ("dags", "infra", "jobs", "lstm", "schemas")


class CodeFoldersHook(BuildHookInterface):
    """The hook that Hatchling runs before it builds a wheel, a source distribution or an editable install."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Add the folders of code to the build, or for an editable install check that the links to them work."""
        if version == "editable":
            self._require_links()
        elif self.target_name == "sdist":
            build_data["force_include"] |= {folder: folder for folder in CODE_FOLDERS}
        else:
            build_data["force_include"] |= {folder: f"{PACKAGE}/{folder}" for folder in CODE_FOLDERS}

    def _require_links(self) -> None:
        """Raise unless each folder of code can be reached through `fadecast/`, which an editable install imports."""
        for folder in CODE_FOLDERS:
            if not Path(self.root, PACKAGE, folder).is_dir():
                raise RuntimeError(
                    f"An editable install needs symbolic links, and {PACKAGE}/{folder} is not one. "
                    "Install with `pip install .`, or clone with `git clone --config core.symlinks=true`."
                )
