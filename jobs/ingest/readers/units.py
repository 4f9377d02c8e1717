"""Units as headers spell them."""

import re
import unicodedata
from typing import NamedTuple

# Units that a column of the first dimension may name, besides its own. The C of a C-rate is spelt like Celsius.
ALSO_FITS = {"clock": "time", "age": "time", "fraction": "count", "rate": "temperature"}


class Unit(NamedTuple):
    dimension: str
    factor: float = 1.0
    offset: float = 0.0

    def fits(self, dimension: str) -> bool:
        return self.dimension in (dimension, ALSO_FITS.get(dimension))


SPELLINGS = {
    Unit("time"): "s sec secs second seconds ssxxx 秒 sekunden",
    Unit("time", 1e-3): "ms msec millisecond milliseconds",
    Unit("time", 1e-6): "us microsecond microseconds",
    Unit("time", 60): "min mins minute minutes 分钟",
    Unit("time", 3600): "h hr hrs hour hours 小时 std",
    Unit("time", 86400): "d day days",
    Unit("time", 7 * 86400): "wk wks week weeks",
    Unit("time", 365.25 / 12 * 86400): "month months",
    Unit("time", 365.25 * 86400): "yr yrs year years",
    Unit("voltage"): "v volt volts",
    Unit("voltage", 1e-3): "mv millivolt millivolts",
    Unit("current"): "a amp amps ampere amperes",
    Unit("current", 1e-3): "ma mamp mamps milliamp milliamps milliampere milliamperes",
    Unit("current", 1e-6): "ua microamp microamps microampere microamperes",
    Unit("charge"): "ah ahr amphr amphour amphours amperehour amperehours",
    Unit("charge", 1e-3): "mah mahr mamphr milliamperehour",
    Unit("charge", 1e-6): "uah",
    Unit("charge", 1 / 3600): "as coulomb",
    Unit("specific", 1e-3): "mahg mahg1 mahperg ahkg ahkg1 mahcm2",  # In Ah per gram, or per square centimetre.
    Unit("specific"): "ahg ahg1",
    Unit("energy"): "wh whr watthr watthour",
    Unit("energy", 1e-3): "mwh mwhr",
    Unit("energy", 1e3): "kwh",
    Unit("resistance"): "ohm ohms ω",
    Unit("resistance", 1e-3): "mohm mohms mω milliohm",
    Unit("temperature"): "c degc celsius oc",
    Unit("temperature", 1, -273.15): "k kelvin",
    Unit("temperature", 5 / 9, -160 / 9): "f degf fahrenheit",
    Unit("fraction", 0.01): "% pct percent %soh %soc %dod",
    Unit("count"): "1 dimensionless cycles",
}
UNITS = {spelling: unit for unit, spellings in SPELLINGS.items() for spelling in spellings.split()}
# A unit in brackets that names a layout of the values, or that an encoding has mangled.
UNSTATED = Unit("unstated")
# What is left of the signs for degree, micro and ohm once a program has saved them in the wrong encoding.
LOST = "(?:\ufffd+|\\?|ï¿(?:½|1\u20442))"
DAMAGED_SIGNS = {
    re.compile(rf"^\s*(?:{LOST}|[^\x00-\x7f]{{1,2}})(?=[CF]\s*$)"): "",
    re.compile(rf"^\s*{LOST}(?=A)"): "u",
    re.compile(rf"^\s*m{LOST}\s*$"): "mohm",
}


def bare(text: str) -> str:
    """Letters and digits only, in one case and one Unicode form."""
    return re.sub(r"[^\w%]|_", "", unicodedata.normalize("NFKC", text).casefold().replace("μ", "u"))


def unit_named(text: str) -> Unit | None:
    text = text.replace("Â", "").replace("Î©", "ohm")
    for damaged, meant in DAMAGED_SIGNS.items():
        text = damaged.sub(meant, text)
    spelling = bare(text)
    unit = UNITS.get(spelling)
    if "/" in text and not re.search(r"yy", text, re.IGNORECASE):
        return unit if unit and unit.dimension == "specific" else None
    return unit or (UNSTATED if not spelling or re.search(r":|yy|utc|local", text, re.IGNORECASE) else None)
