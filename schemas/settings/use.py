"""One part of how a cell is used, as `life.use` and the Python interface take it."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from fadecast.schemas.ages import AGES
from fadecast.schemas.settings.section import Section

CONDITION_NAMES = (
    "temperature_c",
    "charge_c_rate",
    "discharge_c_rate",
    "depth_of_discharge",
    "mean_soc",
    "storage_soc",
)
LABEL_NAMES = ("chemistry", "protocol", "lot")
# Only a cycled cell has these conditions.
CYCLING_CONDITIONS = ("charge_c_rate", "discharge_c_rate", "depth_of_discharge")
# Short names, each with the conditions that it sets.
SHORT_NAMES = {"dod": ("depth_of_discharge",), "c_rate": ("charge_c_rate", "discharge_c_rate")}
AMOUNT_NAMES = {f"{unit}_per_year": unit for unit in AGES}
# A declared depth and mean SOC are rounded, so a cycle may seem to reach this far past empty or full.
SOC_TOLERANCE = 0.05
# A depth is a share of nominal capacity, which a cell may exceed. A share above this one is a percentage.
MAX_SHARE = 1.2
MAX_DAYS_PER_YEAR = 366
C_RATE = re.compile(r"(?P<times>\d*\.?\d+)?\s*C\s*(?:/\s*(?P<hours>\d*\.?\d+))?", re.IGNORECASE)


class YearlyAmount(NamedTuple):
    """The amount of cycling or storage in one year, with its unit, such as 250 cycles."""

    amount: float
    unit: str


class Use(Section):
    """One part of a usage profile: its conditions, as in `cells.csv`, and its amount per year.

    Any other key is a custom factor, which `life.factors` must name.
    """

    model_config = ConfigDict(extra="allow")

    name: str | None = None
    chemistry: str | None = None
    protocol: str | None = None
    lot: str | None = None
    temperature_c: float | None = Field(None, ge=-100, le=200)
    charge_c_rate: float | None = Field(None, ge=0, le=1000)
    discharge_c_rate: float | None = Field(None, ge=0, le=1000)
    depth_of_discharge: float | None = Field(None, ge=0, le=MAX_SHARE)
    mean_soc: float | None = Field(None, ge=0, le=1)
    storage_soc: float | None = Field(None, ge=0, le=1)
    cycles_per_year: float | None = Field(None, gt=0)
    days_per_year: float | None = Field(None, gt=0, le=MAX_DAYS_PER_YEAR)
    equivalent_cycles_per_year: float | None = Field(None, gt=0)
    ah_per_year: float | None = Field(None, gt=0)
    kwh_per_year: float | None = Field(None, gt=0)
    eol_threshold: float | None = Field(None, gt=0, lt=1)

    @property
    def lab_factors(self) -> dict[str, Any]:
        """The values given for custom factors, by name."""
        return {name: value for name, value in (self.model_extra or {}).items() if value is not None}

    @property
    def per_year(self) -> YearlyAmount | None:
        """How much cycling or storage this part of the profile adds each year, or None if that is not given."""
        amounts = self._amounts()
        return amounts[0] if amounts else None

    @property
    def has_cycling_conditions(self) -> bool:
        """Whether a C-rate or depth of discharge is given, which only a cycled cell has."""
        return any(getattr(self, name) for name in CYCLING_CONDITIONS)

    def check_factors(self, factor_names: Collection[str]) -> None:
        """Raise `ValueError` if this part has a key that is neither standard nor in `factor_names`."""
        for name in self.lab_factors:
            if name not in factor_names:
                known = ", ".join([*Use.model_fields, *factor_names])
                raise ValueError(
                    f"`{name}` is no condition. Name it in `factors` to make it one, or use any of {known}"
                )

    def _amounts(self) -> list[YearlyAmount]:
        """Return the yearly amounts that are given, one for each unit."""
        return [YearlyAmount(amount, unit) for name, unit in AMOUNT_NAMES.items() if (amount := getattr(self, name))]

    @model_validator(mode="before")
    @classmethod
    def _expand_short_names(cls, given: object) -> object:
        """Replace the keys `dod` and `c_rate` with the conditions that they stand for."""
        if not isinstance(given, Mapping):
            return given
        expanded = {name: value for name, value in given.items() if str(name).lower() not in SHORT_NAMES}
        for short_name in given.keys() - expanded.keys():
            for name in SHORT_NAMES[short_name.lower()]:
                if expanded.get(name) is not None:
                    raise ValueError(f"`{short_name}` sets `{name}`, so give only one of the two")
                expanded[name] = given[short_name]
        return expanded

    @field_validator("depth_of_discharge", "mean_soc", "storage_soc", "eol_threshold", mode="before")
    @classmethod
    def _read_percentage(cls, value: Any) -> object:
        """Convert a percentage such as "50 %" or 50 to a share of 1, as `cells.csv` does."""
        try:
            number = float(str(value).strip().removesuffix("%"))
        except ValueError:
            return value
        return number / 100 if "%" in str(value) or number > MAX_SHARE else number

    @field_validator("charge_c_rate", "discharge_c_rate", mode="before")
    @classmethod
    def _read_c_rate(cls, value: object) -> object:
        """Convert text such as "C/2" or "0.5C" to a number."""
        if isinstance(value, str) and (rate := C_RATE.fullmatch(value.strip())) and float(rate["hours"] or 1):
            return float(rate["times"] or 1) / float(rate["hours"] or 1)
        return value

    @field_validator("temperature_c", mode="before")
    @classmethod
    def _read_celsius(cls, value: object) -> object:
        """Strip the unit from text such as "25 °C"."""
        return re.sub(r"\s*°?\s*C\s*$", "", value) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_soc_range(self) -> Self:
        """Refuse a depth of discharge and mean SOC that together go past empty or full."""
        if not fits_in_soc_range(self.depth_of_discharge, self.mean_soc):
            raise ValueError(
                f"a `depth_of_discharge` of {self.depth_of_discharge:g} around a `mean_soc` of {self.mean_soc:g} "
                "goes past empty or full, so lower the depth or move the mean towards 0.5"
            )
        return self

    @model_validator(mode="after")
    def _check_single_amount(self) -> Self:
        """Refuse a part that mixes cycling with storage, or gives more than one yearly amount."""
        units = {amount.unit for amount in self._amounts()}
        if units - {"days"} and ("days" in units or self.storage_soc is not None):
            raise ValueError("a part is cycling or storage, so give `days_per_year` and `storage_soc` their own part")
        if len(units) > 1:
            raise ValueError("a part gives its year in one unit, so keep only one of its amounts per year")
        return self


def fits_in_soc_range(depth_of_discharge: float | None, mean_soc: float | None) -> bool:
    """Return whether a cycle of this depth around this mean SOC stays between empty and full."""
    if depth_of_discharge is None or mean_soc is None:
        return True
    furthest_from_half_full = abs(mean_soc - 0.5) + min(depth_of_discharge, 1) / 2
    return furthest_from_half_full <= 0.5 + SOC_TOLERANCE


def column_key(header: str) -> str:
    """Return a header without case, spaces and punctuation, so that `Pressure (kPa)` matches `pressure_kpa`."""
    return re.sub(r"[\W_]+", "", header.casefold())
