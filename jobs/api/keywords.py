"""Turns the keywords of a Python call into settings."""

from collections.abc import Mapping
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.ingest import IngestSettings
from fadecast.schemas.settings.life import LifeSettings


def settings_from(keywords: Mapping[str, Any]) -> Settings:
    """Each keyword is a setting of [life] or of [ingest]."""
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


def parse_forecast_day(on: object) -> date:
    """The day of a date, a time or a text such as 2026-04-01. By default, today."""
    try:
        return (datetime.now(UTC) if on is None else datetime.fromisoformat(str(on).strip())).date()
    except ValueError:
        raise UsageError(f"`on` is {on!r}. Give a date, or a text such as '2026-04-01'.") from None
