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
    """The time zone of timestamps that have none, such as "Europe/Berlin"."""
    date_order: Literal["auto", "day_first", "month_first"] = "auto"
    """How to read 01/02/2024 where the logs themselves do not show it."""
    decimal_mark: Literal["auto", "point", "comma"] = "auto"
    """How to read 1,234 where the file itself does not show it."""
    encoding: str | None = None
    """The encoding of text files, such as "cp1251". By default UTF-8, UTF-16, Latin-1, GBK or Shift-JIS is detected."""
    columns: dict[str, str] = Field(default_factory=dict)
    """Maps your column names to names and units that fadecast knows, such as { I_cell = "Current (mA)" }."""

    @property
    def is_day_first(self) -> bool | None:
        """Whether `date_order` puts the day before the month, or None if it is `auto`."""
        return None if self.date_order == "auto" else self.date_order == "day_first"

    @field_validator("cell_id_pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        """Require a valid regular expression with at least one group."""
        try:
            if pattern is not None and not re.compile(pattern).groups:
                raise ValueError("it needs a group in brackets around the cell's id, as in '(cell[0-9]+)_'")
        except re.error as error:
            raise ValueError(f"it is not a valid regular expression ({error})") from None
        return pattern

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        """Require the name of a text encoding that Python knows."""
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError("it must name an encoding such as utf-8, cp1252 or shift_jis") from None
        return name

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        """Require the name of an IANA time zone."""
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("it must be an IANA name such as Europe/Berlin") from None
        return name
