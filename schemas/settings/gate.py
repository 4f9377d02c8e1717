"""Settings of the [gate] section."""

from typing import Literal

from pydantic import Field

from fadecast.schemas.settings.section import Section

WarningName = Literal["no_file_refused", "no_file_damaged", "usual_volume", "usual_freshness"]


class GateSettings(Section):
    """The checks that `validate` makes on new data, and `check` on new forecasts, before they are visible."""

    enforce: bool = True
    """Set to false for one run to accept what fails and hold no cell back. The failures are still recorded."""
    fewest_files: int = Field(5, ge=1)
    """A problem with fewer files than this is only a warning, so that one stray file never stops a small lab."""
    max_refused_share: float = Field(0.8, ge=0, le=1)
    """A batch fails if more than this share of its files is newly refused."""
    max_quarantined_share: float = Field(0.2, ge=0, le=1)
    """A batch fails if most of its files lose more than this share of their rows to quarantine."""
    max_held_share: float = Field(0.5, ge=0, le=1)
    """Cells that break a rule are held back individually. The whole run fails if there are several such cells, and
    they are more than this share of the fleet."""
    max_volume_factor: float = Field(5, gt=1)
    """Warn if the new cycles per day are this many times more, or fewer, than on recent nights."""
    max_extra_age_days: float = Field(2, ge=0)
    """Warn if the newest cycle is this much older than it was on recent nights."""
    max_life_change: float = Field(0.3, gt=0)
    """The forecasts fail if there is little new data, but most forecast lives leave last night's P10 to P90 band and
    change by more than this share."""
    fail_on: tuple[WarningName, ...] = ()
    """Warnings to treat as failures: "no_file_refused", "no_file_damaged", "usual_volume", "usual_freshness"."""
    site_files: dict[str, str] = Field({}, repr=False)
    """The text of each file in the home's `expectations` folder. It is a setting so that it reaches a YARN driver."""
