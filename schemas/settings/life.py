"""Settings of the [life] section."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from fadecast.schemas.ages import CYCLE_UNITS, LifeUnit
from fadecast.schemas.settings.section import Section

CONDITION_NAMES = (
    "temperature_c",
    "charge_c_rate",
    "discharge_c_rate",
    "depth_of_discharge",
    "mean_soc",
    "storage_soc",
)
# A declared depth and mean SOC are rounded, so a cycle may seem to reach this far past empty or full.
SOC_TOLERANCE = 0.05


def fits_in_soc_range(depth_of_discharge: float | None, mean_soc: float | None) -> bool:
    """Return whether a cycle of this depth around this mean SOC stays between empty and full."""
    if depth_of_discharge is None or mean_soc is None:
        return True
    return abs(mean_soc - 0.5) + min(depth_of_discharge, 1) / 2 <= 0.5 + SOC_TOLERANCE


class Use(Section):
    """One part of how a cell is used: its conditions, as in `cells.csv`, and how much of it a year holds."""

    name: str | None = None
    chemistry: str | None = None
    protocol: str | None = None
    lot: str | None = None
    temperature_c: float | None = Field(None, ge=-100, le=200)
    charge_c_rate: float | None = Field(None, ge=0, le=1000)
    discharge_c_rate: float | None = Field(None, ge=0, le=1000)
    depth_of_discharge: float | None = Field(None, ge=0, le=1.2)
    mean_soc: float | None = Field(None, ge=0, le=1)
    storage_soc: float | None = Field(None, ge=0, le=1)
    cycles_per_year: float | None = Field(None, gt=0)
    days_per_year: float | None = Field(None, gt=0, le=366)

    @field_validator("depth_of_discharge", "mean_soc", "storage_soc", mode="before")
    @classmethod
    def _read_percentage(cls, value: object) -> object:
        """Read text such as "50 %" as a share of 1."""
        if isinstance(value, str) and value.strip().endswith("%"):
            return float(value.strip().removesuffix("%")) / 100
        return value

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if not fits_in_soc_range(self.depth_of_discharge, self.mean_soc):
            raise ValueError(
                f"a `depth_of_discharge` of {self.depth_of_discharge:g} around a `mean_soc` of {self.mean_soc:g} "
                "goes past empty or full, so lower the depth or move the mean towards 0.5"
            )
        return self

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.cycles_per_year and (self.days_per_year or self.storage_soc is not None):
            raise ValueError("a part is cycling or storage, so give `days_per_year` and `storage_soc` their own part")
        return self

    @property
    def per_year(self) -> float | None:
        return self.cycles_per_year or self.days_per_year


class LifeSettings(Section):
    """What end of life means, when a cell needs attention, and when its test can stop."""

    eol_threshold: float = Field(0.8, gt=0, lt=1)
    """Life ends at this fraction of the reference capacity. `cells.csv` can set it per cell."""
    eol_reference: Literal["nominal", "initial"] | None = None
    """The reference capacity: `nominal`, or the cell's own `initial`. By default nominal, but for a cold, low start."""
    eol_energy: float | None = Field(None, gt=0, lt=1)
    """Life also ends at this fraction of a cell's early discharge energy. `cells.csv` can set it per cell."""
    eol_resistance: float | None = Field(None, gt=1, le=100)
    """Life also ends at this multiple of a cell's early resistance. `cells.csv` can set it per cell."""
    unit: LifeUnit | None = None
    """The unit of cycled cells' lives and targets: `cycles`, `days`, `equivalent_cycles`, `ah` or `kwh` discharged.
    By default it is cycles, or else whatever a cell's logs count. Stored cells are always counted in days."""
    stale_after_days: float = Field(7, gt=0)
    """An active cell with no data for this long is stale, and gets no dates or alerts."""
    horizon_days: tuple[PositiveInt, ...] = (30, 90, 365)
    """The `eol_within` table gives the probability of end of life within each of these numbers of days..."""
    horizon_cycles: tuple[PositiveInt, ...] = (100, 500)
    """...and within each of these numbers of cycles."""
    at_risk_days: int = Field(30, gt=0)
    """A cell is at risk if its life may end within this many days..."""
    at_risk_cycles: int = Field(100, gt=0)
    """...or, where its logs carry no dates, within this many cycles..."""
    at_risk_probability: float = Field(0.5, gt=0, lt=1)
    """...with at least this probability."""
    target_life: float | None = Field(None, gt=0)
    """The life that a cycled cell should reach, in `unit`. `cells.csv` can set it per cell."""
    target_cycles: float | None = Field(None, gt=0)
    """The same for every cell whose life is in cycles or equivalent cycles..."""
    target_days: float | None = Field(None, gt=0)
    """...and for every cell whose life is in days, as in storage."""
    stop_probability: float = Field(0.97, gt=0.5, lt=1)
    """The advice is to stop a test once the cell is this sure to meet its target, or this sure to miss it."""
    margin: float = Field(0.1, gt=0, lt=1)
    """Two groups are equivalent if the shorter median life falls short of the longer by less than this share."""
    cycles_per_day: float | None = Field(None, gt=0)
    """The pace of cells whose logs carry no dates. It gives them end-of-life dates, counted from the run's date."""
    use: tuple[Use, ...] = ()
    """The use whose life and SOH by year each night works out, as a list of parts. A part has any conditions of
    `cells.csv`, a `name`, and `cycles_per_year` or else `days_per_year` at rest, such as
    [{temperature_c = 25, charge_c_rate = 0.5, cycles_per_year = 250}, {storage_soc = 0.5, days_per_year = 320}]."""
    free_channels: PositiveInt | None = None
    """Each night proposes the tests for this many channels that would most narrow the life in `use`..."""
    test_duration: float | None = Field(None, gt=0)
    """...if they may run for this many cycles, or days in storage..."""
    allowed: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """...within these ranges, such as {temperature_c = [15, 45]}. Other conditions stay within those tested."""

    @field_validator("allowed")
    @classmethod
    def _are_ranges_of_conditions(cls, allowed: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        for name, (low, high) in allowed.items():
            if name not in CONDITION_NAMES:
                raise ValueError(f"`{name}` is no condition, so use any of {', '.join(CONDITION_NAMES)}")
            if low > high:
                raise ValueError(f"give the range of `{name}` with its lower end first")
            for end in (low, high):
                Use.model_validate({name: end})
        return allowed

    @model_validator(mode="after")
    def _targets_fit_the_unit(self) -> Self:
        if self.target_cycles and self.unit not in (None, *CYCLE_UNITS):
            raise ValueError(f"lives are in `{self.unit}`, so give `target_life` in that unit and not `target_cycles`")
        return self

    @model_validator(mode="after")
    def _plans_in_full(self) -> Self:
        if (self.free_channels is None) != (self.test_duration is None):
            raise ValueError("to plan the next tests, give both `free_channels` and `test_duration`")
        return self
