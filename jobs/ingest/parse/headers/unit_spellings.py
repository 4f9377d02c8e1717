"""Units as headers spell them."""

import re
import unicodedata
from enum import Enum, auto
from typing import NamedTuple

from fadecast.schemas.units import DAY_S, HOUR_S, MINUTE_S, ZERO_CELSIUS_K


class Dimension(Enum):
    """What kind of value a column holds, which decides how it is converted and which units it may name."""

    TIME = auto()
    VOLTAGE = auto()
    CURRENT = auto()
    CHARGE = auto()
    SPECIFIC = auto()
    """Charge per gram, or per square centimetre."""
    ENERGY = auto()
    RESISTANCE = auto()
    TEMPERATURE = auto()
    FRACTION = auto()
    COUNT = auto()
    RATE = auto()
    """A C-rate."""
    AGE = auto()
    """A time that is stored in days."""
    CLOCK = auto()
    LABEL = auto()
    STATE = auto()
    """A word for charge, discharge or rest."""
    UNSTATED = auto()


# The units that a column of the first dimension may name, besides its own. The C of a C-rate is spelt like Celsius.
ALSO_FITS = {
    Dimension.CLOCK: Dimension.TIME,
    Dimension.AGE: Dimension.TIME,
    Dimension.FRACTION: Dimension.COUNT,
    Dimension.RATE: Dimension.TEMPERATURE,
}
NOT_NUMERIC = {Dimension.LABEL, Dimension.STATE, Dimension.CLOCK}


class Unit(NamedTuple):
    """A unit of measure. A value is converted to the base unit of its dimension as `value * factor + offset`."""

    dimension: Dimension
    factor: float = 1.0
    offset: float = 0.0

    def fits(self, dimension: Dimension) -> bool:
        """Return whether a column of that dimension may have this unit."""
        return self.dimension in (dimension, ALSO_FITS.get(dimension))


SPELLINGS = {
    Unit(Dimension.TIME): "s sec secs second seconds ssxxx 秒 sekunden",
    Unit(Dimension.TIME, 1e-3): "ms msec millisecond milliseconds",
    Unit(Dimension.TIME, 1e-6): "us microsecond microseconds",
    Unit(Dimension.TIME, MINUTE_S): "min mins minute minutes 分钟",
    Unit(Dimension.TIME, HOUR_S): "h hr hrs hour hours 小时 std",
    Unit(Dimension.TIME, DAY_S): "d day days",
    Unit(Dimension.TIME, 7 * DAY_S): "wk wks week weeks",
    Unit(Dimension.TIME, 365.25 / 12 * DAY_S): "month months",
    Unit(Dimension.TIME, 365.25 * DAY_S): "yr yrs year years",
    Unit(Dimension.VOLTAGE): "v volt volts",
    Unit(Dimension.VOLTAGE, 1e-3): "mv millivolt millivolts",
    Unit(Dimension.CURRENT): "a amp amps ampere amperes",
    Unit(Dimension.CURRENT, 1e-3): "ma mamp mamps milliamp milliamps milliampere milliamperes",
    Unit(Dimension.CURRENT, 1e-6): "ua microamp microamps microampere microamperes",
    Unit(Dimension.CHARGE): "ah ahr amphr amphour amphours amperehour amperehours",
    Unit(Dimension.CHARGE, 1e-3): "mah mahr mamphr milliamperehour",
    Unit(Dimension.CHARGE, 1e-6): "uah",
    Unit(Dimension.CHARGE, 1 / HOUR_S): "as coulomb coulombs",
    Unit(Dimension.SPECIFIC, 1e-3): "mahg mahg1 mahperg ahkg ahkg1 mahcm2",
    Unit(Dimension.SPECIFIC): "ahg ahg1",
    Unit(Dimension.ENERGY): "wh whr watthr watthour",
    Unit(Dimension.ENERGY, 1e-3): "mwh mwhr",
    Unit(Dimension.ENERGY, 1e3): "kwh",
    Unit(Dimension.ENERGY, 1 / HOUR_S): "j joule joules",
    Unit(Dimension.RESISTANCE): "ohm ohms ω",
    Unit(Dimension.RESISTANCE, 1e-3): "mohm mohms mω milliohm",
    Unit(Dimension.TEMPERATURE): "c degc celsius oc",
    Unit(Dimension.TEMPERATURE, 1, -ZERO_CELSIUS_K): "k kelvin",
    Unit(Dimension.TEMPERATURE, 5 / 9, -160 / 9): "f degf fahrenheit",
    Unit(Dimension.FRACTION, 0.01): "% pct percent %soh %soc %dod",
    Unit(Dimension.COUNT): "1 dimensionless cycles",
}
UNITS = {spelling: unit for unit, spellings in SPELLINGS.items() for spelling in spellings.split()}
# A unit in brackets that names a layout of the values, or that an encoding has mangled.
UNSTATED = Unit(Dimension.UNSTATED)
# What is left of the signs for degree, micro and ohm once a program has saved them in the wrong encoding.
LOST = "(?:\ufffd+|\\?|ï¿(?:½|1\u20442))"
DAMAGED_SIGNS = {
    re.compile(rf"^\s*(?:{LOST}|[^\x00-\x7f]{{1,2}})(?=[CF]\s*$)"): "",
    re.compile(rf"^\s*{LOST}(?=A)"): "u",
    re.compile(rf"^\s*m{LOST}\s*$"): "mohm",
}


def normalise(text: str) -> str:
    """Return only the letters, digits and per cent signs of a name, in lower case and in one Unicode form."""
    return re.sub(r"[^\w%]|_", "", unicodedata.normalize("NFKC", text).casefold().replace("μ", "u"))


def unit_named(text: str) -> Unit | None:
    """Return the unit that the text spells, or None if it is not a unit.

    The result is `UNSTATED` for a time format such as `hh:mm:ss`, and for a text that is empty once normalised.
    """
    text = text.replace("Â", "").replace("Î©", "ohm")
    for damaged, meant in DAMAGED_SIGNS.items():
        text = damaged.sub(meant, text)
    spelling = normalise(text)
    unit = UNITS.get(spelling)
    is_ratio = "/" in text and "yy" not in text.lower()
    if is_ratio:
        return unit if unit and unit.dimension == Dimension.SPECIFIC else None
    if unit:
        return unit
    return UNSTATED if not spelling or re.search(r":|yy|utc|local", text, re.IGNORECASE) else None
