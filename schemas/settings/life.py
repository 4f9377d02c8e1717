"""Settings of the [life] section."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from fadecast.schemas.ages import CYCLE_UNITS, LifeUnit
from fadecast.schemas.settings.section import Section
from fadecast.schemas.settings.use import CONDITION_NAMES, LABEL_NAMES, SHORT_NAMES, Use

# The tables already use these for something else, so a lab cannot use them as names of factors.
RESERVED_NAMES = ("fleet", "temperature", "threshold", "cell_id", "state", "test_kind", "extras", *SHORT_NAMES)


class LifeSettings(Section):
    """What end of life means, when a cell needs attention, and when its test can stop."""

    eol_threshold: float = Field(0.8, gt=0, lt=1)
    """Life ends at this fraction of the reference capacity. `cells.csv` can set it per cell."""
    eol_reference: Literal["nominal", "initial"] | None = None
    """The reference capacity: `nominal`, or the cell's `initial` capacity. By default it is nominal, except for a cell
    that is tested cold and starts with a low capacity."""
    eol_energy: float | None = Field(None, gt=0, lt=1)
    """Life also ends at this fraction of a cell's early discharge energy. `cells.csv` can set it per cell."""
    eol_resistance: float | None = Field(None, gt=1, le=20)
    """Life also ends at this multiple of a cell's early resistance. `cells.csv` can set it per cell."""
    unit: LifeUnit | None = None
    """The unit of cycled cells' lives and targets: `cycles`, `days`, `equivalent_cycles`, `ah` or `kwh` discharged.
    By default it is cycles, or else whatever a cell's logs count. Stored cells are always counted in days."""
    stale_after_days: float = Field(7, gt=0)
    """An active cell with no data for this long is stale, and gets no dates or alerts."""
    horizon_days: tuple[PositiveInt, ...] = (30, 90, 365)
    """The `eol_within` table gives the probability of end of life within each of these numbers of days."""
    horizon_cycles: tuple[PositiveInt, ...] = (100, 500)
    """`eol_within` also gives the probability of end of life within each of these numbers of cycles."""
    at_risk_days: int = Field(30, gt=0)
    """A cell is at risk if its life may end within this many days."""
    at_risk_cycles: int = Field(100, gt=0)
    """A cell whose logs have no dates is at risk if its life may end within this many cycles."""
    at_risk_probability: float = Field(0.5, gt=0, lt=1)
    """The probability of end of life, within those days or cycles, from which a cell is at risk."""
    target_life: float | None = Field(None, gt=0)
    """The life that a cycled cell should reach, in `unit`. `cells.csv` can set it per cell."""
    target_cycles: float | None = Field(None, gt=0)
    """The target life of every cell whose life is counted in cycles or equivalent cycles."""
    target_days: float | None = Field(None, gt=0)
    """The target life of every cell whose life is counted in days, such as a stored cell."""
    stop_probability: float = Field(0.97, gt=0.5, lt=1)
    """The advice is to stop a test once the cell will meet its target, or miss it, with this probability."""
    margin: float = Field(0.1, gt=0, lt=1)
    """Two groups are equivalent if the shorter median life falls short of the longer by less than this share."""
    cycles_per_day: float | None = Field(None, gt=0)
    """The cycling rate of cells whose logs have no dates. It gives end-of-life dates, counted from the run's date."""
    factors: tuple[str, ...] = ()
    """Other columns of `cells.csv` that may explain life, such as ["supplier", "pressure_kpa"]. A column of text
    groups cells, and a column of numbers is a test condition."""
    use: tuple[Use, ...] = ()
    """The usage profile for which each night projects life and SOH by year, as a list of parts. A part has any
    conditions of `cells.csv` and `factors`, a `name`, and either `days_per_year` at rest or `cycles_per_year` (or the
    amount in another unit, such as `kwh_per_year`). For example:
    [{temperature_c = 25, charge_c_rate = 0.5, cycles_per_year = 250}, {storage_soc = 0.5, days_per_year = 320}]."""
    free_channels: PositiveInt | None = None
    """Each night proposes tests for this many channels, chosen to most reduce the uncertainty of the life in `use`."""
    test_duration: float | None = Field(None, gt=0)
    """How long the proposed tests may run, in the unit of their cells' lives."""
    allowed: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """The ranges of conditions that the proposed tests may use, such as {temperature_c = [15, 45]}. Other conditions
    stay within the range already tested."""

    @field_validator("factors", mode="before")
    @classmethod
    def _wrap_single_factor(cls, factors: object) -> object:
        """Accept one name in place of a list of names."""
        return (factors,) if isinstance(factors, str) else factors

    @field_validator("factors")
    @classmethod
    def _keep_custom_factors(cls, factors: tuple[str, ...]) -> tuple[str, ...]:
        """Return the factors without the standard ones, which always apply. Refuse reserved names."""
        names = [name for name in dict.fromkeys(factors) if name not in (*CONDITION_NAMES, *LABEL_NAMES)]
        for name in names:
            if name in RESERVED_NAMES or name in Use.model_fields:
                raise ValueError(f"`{name}` already has a meaning, so it cannot be a factor. Rename the column")
        return tuple(names)

    @model_validator(mode="after")
    def _check_factor_names(self) -> Self:
        """Require that `use` and `allowed` name only standard conditions or those in `factors`."""
        for part in self.use:
            part.check_factors(self.factors)
        for name in self.allowed:
            if name not in (known := (*CONDITION_NAMES, *self.factors)):
                raise ValueError(f"`{name}` in `allowed` is no condition, so use any of {', '.join(known)}")
        return self

    @field_validator("allowed")
    @classmethod
    def _normalise_ranges(cls, allowed: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        """Return the ranges with percentages converted to shares. Require the lower end first."""
        ranges = {}
        for name, ends in allowed.items():
            low, high = (Use.model_validate({name: end}).model_dump().get(name, end) for end in ends)
            if low > high:
                raise ValueError(f"give the range of `{name}` with its lower end first")
            ranges[name] = (low, high)
        return ranges

    @model_validator(mode="after")
    def _check_target_unit(self) -> Self:
        """Refuse `target_cycles` if lives are not counted in cycles or equivalent cycles."""
        if self.target_cycles and self.unit not in (None, *CYCLE_UNITS):
            raise ValueError(f"lives are in `{self.unit}`, so give `target_life` in that unit and not `target_cycles`")
        return self

    @model_validator(mode="after")
    def _check_test_planning(self) -> Self:
        """Require `free_channels` and `test_duration` together, or neither."""
        if (self.free_channels is None) != (self.test_duration is None):
            raise ValueError("to plan the next tests, give both `free_channels` and `test_duration`")
        return self
