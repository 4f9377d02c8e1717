"""Reads `fadecast.toml` and the environment into validated settings."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings.root import Settings
from fadecast.schemas.settings.section import Section

SETTINGS_FILE = "fadecast.toml"
PREFIX = "FADECAST_"
NOT_SETTINGS = {"FADECAST_HOME", "FADECAST_TEST_DATA", "FADECAST_EXECUTABLE"}
# Kubernetes sets these in every pod for each service named fadecast or fadecast-something. Settings have `__`.
SERVICE_LINK = re.compile(
    r"FADECAST(_[A-Z0-9]+)*?_(SERVICE_HOST|SERVICE_PORT(_[A-Z0-9]+)*|PORT(_\d+_[A-Z]+(_[A-Z]+)?)?)"
)
EXPECTATIONS_FOLDER = "expectations"
# Hidden files, editors' backups and notes.
NOT_EXPECTATIONS = re.compile(r"[.#].*|.*(~|\.(md|txt|bak))|readme", re.IGNORECASE)


def load_settings(home: Path, environment: Mapping[str, str] = os.environ) -> Settings:
    """Read and validate the settings of a home folder.

    Environment variables override `fadecast.toml`, which overrides the defaults.

    Raises:
        UsageError: A setting is unknown or invalid, or the file is not valid TOML.
    """
    home = home.expanduser().absolute()
    values = _read_file(home / SETTINGS_FILE)
    for variable, text in sorted(environment.items()):
        if variable.startswith(PREFIX) and variable not in NOT_SETTINGS and not SERVICE_LINK.fullmatch(variable):
            _apply_variable(values, variable, text)
    if (site_files := _read_expectation_files(home)) and isinstance(values.setdefault("gate", {}), dict):
        values["gate"]["site_files"] = site_files
    try:
        return Settings.model_validate(values | {"home": home})
    except ValidationError as error:
        faults = " ".join(_describe_error(fault) for fault in error.errors())
        raise UsageError(f"{faults} Correct it in {home / SETTINGS_FILE} or in the {PREFIX}* variables.") from None


def _read_file(path: Path) -> dict[str, Any]:
    """Return the values in a settings file, or none if the file does not exist."""
    if not path.exists():
        return {}
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8: {error}. Correct the file.") from None
    if "home" in values:
        raise UsageError(f"`home` cannot be set in {path}. Use --home or FADECAST_HOME.")
    return values


def _read_expectation_files(home: Path) -> dict[str, str]:
    """Return the text of each file in the home's `expectations` folder, by file name.

    The text is not parsed here, so that a mistake in one file stops only the audits and no other command.
    """
    files = (file for file in sorted(home.glob(f"{EXPECTATIONS_FOLDER}/*")) if file.is_file())
    return {
        file.name: file.read_text(encoding="utf-8-sig", errors="replace")
        for file in files
        if not NOT_EXPECTATIONS.fullmatch(file.name)
    }


def _apply_variable(values: dict[str, Any], variable: str, text: str) -> None:
    """Set the value that an environment variable such as FADECAST_TRAIN__WORKERS names, in `values`."""
    *sections, key = variable.removeprefix(PREFIX).lower().split("__")
    for section in sections:
        if not isinstance(values.get(section), dict):
            values[section] = {}
        values = values[section]
    try:
        values[key] = json.loads(text) if text.startswith(("[", "{")) else text
    except json.JSONDecodeError:  # A pattern such as [A-Z]+ is plain text.
        values[key] = text


def _describe_error(fault: ErrorDetails) -> str:
    """Return a sentence for one validation error, suggesting the closest name for an unknown setting.

    It never repeats the value, which may be a secret.
    """
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] != "extra_forbidden":
        return f"The setting `{key}` is wrong: {fault['msg'].removeprefix('Value error, ').rstrip('.')}."
    close = difflib.get_close_matches(key, _setting_names(Settings), n=1, cutoff=0.7)
    return f"There is no setting `{key}`" + (f"; did you mean `{close[0]}`?" if close else ".")


def _setting_names(section: type[Section], prefix: str = "") -> list[str]:
    """Return the dotted names of all settings in a section, including those of nested sections."""
    keys = []
    for name, field in section.model_fields.items():
        keys.append(prefix + name)
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            keys += _setting_names(field.annotation, f"{prefix}{name}.")
    return keys
