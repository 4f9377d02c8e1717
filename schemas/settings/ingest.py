"""Settings of the [ingest] section."""

import re
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from fadecast.schemas.settings.section import Section


class IngestSettings(Section):
    """How logs are read. After a change to any of these but `exclude`, the inbox is read again."""

    cell_id_pattern: str | None = None
    """A regular expression, searched in each file's path inside the inbox, whose first group is the cell's id."""
    exclude: tuple[str, ...] = ()
    """Files to ignore, as patterns of their path or name, such as ["scratch/*", "*.log"]."""
    timezone: str = "UTC"
    """The zone of clock times that name none, such as "Europe/Berlin"."""
    date_order: Literal["auto", "day_first", "month_first"] = "auto"
    """How to read 01/02/2024 where the logs themselves do not tell."""
    decimal_mark: Literal["auto", "point", "comma"] = "auto"
    """How to read 1,234 where the file itself does not tell."""
    encoding: str | None = None
    """The encoding of text files, such as "cp1251". By default UTF-8, UTF-16, Latin-1, GBK or Shift-JIS is detected."""
    columns: dict[str, str] = Field(default_factory=dict)
    """Your own column names, each with a name and unit that fadecast knows, such as { I_cell = "Current (mA)" }."""

    @field_validator("cell_id_pattern")
    @classmethod
    def _has_a_group(cls, pattern: str | None) -> str | None:
        try:
            if pattern is not None and not re.compile(pattern).groups:
                raise ValueError("it needs a group in brackets around the cell's id, as in '(cell[0-9]+)_'")
        except re.error as error:
            raise ValueError(f"it is no regular expression ({error})") from None
        return pattern

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError("it must name an encoding such as utf-8, cp1252 or shift_jis") from None
        return name

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("it must be an IANA name such as Europe/Berlin") from None
        return name
