"""Turns the arguments of a Python call into settings."""

import os
from collections.abc import Mapping
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fadecast.jobs.api.home import default_home
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings, load_settings
from fadecast.schemas.settings.ingest import IngestSettings
from fadecast.schemas.settings.life import LifeSettings


def settings_from(keywords: Mapping[str, Any]) -> Settings:
    """Return default settings, with these values in the sections [life] and [ingest].

    Raises:
        UsageError: If a keyword is in neither section, or its value is invalid.
    """
    ingest = {name: value for name, value in keywords.items() if name in IngestSettings.model_fields}
    life = {name: value for name, value in keywords.items() if name not in ingest}
    try:
        return Settings(home=Path(), life=LifeSettings(**life), ingest=IngestSettings(**ingest))
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1:
            known = ", ".join([*LifeSettings.model_fields, *IngestSettings.model_fields])
            raise UsageError(f"There is no setting `{fault['loc'][0]}`. Use {known}.") from None
        setting = f"`{'.'.join(map(str, fault['loc']))}`" if fault["loc"] else "A setting"
        raise UsageError(f"{setting} is wrong: {fault['msg'].removeprefix('Value error, ')}.") from None


def load_home_settings(home: "str | os.PathLike[str] | None") -> Settings:
    """Load the settings of a home. With None, the home is $FADECAST_HOME, or else `fadecast-home`."""
    return load_settings(Path(home or default_home()))


def parse_forecast_day(on: object) -> date:
    """Return the day of a date, a datetime or text such as 2026-04-01. With None, return today in UTC."""
    if on is None:
        return datetime.now(UTC).date()
    try:
        return datetime.fromisoformat(str(on).strip()).date()
    except ValueError:
        raise UsageError(f"`on` is {on!r}. Give a date, or a text such as '2026-04-01'.") from None
