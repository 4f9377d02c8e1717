"""The cycler formats: how to recognise each, and what its headers do not state. One reader serves them all."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache

from fadecast.jobs.ingest.parse.headers.unit_spellings import UNITS, normalise
from fadecast.schemas.errors import UsageError

PLUGIN_GROUP = "fadecast.formats"


@dataclass(frozen=True)
class Format:
    """A cycler's export format: how to recognise its header, and what that header does not state.

    To add a format, publish an instance under the entry-point group `fadecast.formats`.

    Args:
        name: The format's name, as shown in `files.format`.
        marks: Sets of column names, each separated by commas, that only this format has together. Case, punctuation and
            a unit that the name leaves out do not matter, unless `=` is put before the name for an exact match.
        units: The units of columns that name none, one per dimension, such as `mA`.
        columns: Maps the format's column names to names that fadecast knows, or to "" to ignore a column.
        day_first: Whether it writes the day before the month, for a file whose dates do not show that.
        ignored_because: The reason to give for not loading such a file, if the format holds no cycling data.

    Example:
        >>> from fadecast import Format
        >>> rig = Format("Our rig", marks=("I_cell, U_cell",), units=("s", "mA", "V"),
        ...              columns={"I_cell": "Current", "U_cell": "Voltage"})
    """

    name: str
    marks: tuple[str, ...]
    units: tuple[str, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)
    day_first: bool | None = None
    ignored_because: str | None = None

    def __post_init__(self) -> None:
        """Raise a `UsageError` if `marks` or `units` is a single string, or if a unit is unknown."""
        for argument, value in (("marks", self.marks), ("units", self.units)):
            if isinstance(value, str):
                raise UsageError(f'`{argument}` of the format `{self.name}` must be a tuple. Write ("{value}",)')
        for unit in self.units:
            if normalise(unit) not in UNITS:
                raise UsageError(f"The format `{self.name}` has the unknown unit `{unit}`. Spell it like `min` or `mA`")


SI = ("s", "V", "A", "Ah", "Wh", "ohm")
SI_BUT_TIME = SI[1:]
IMPEDANCE = "It is an impedance sweep, which holds no cycling."
PLAIN_SHEET = Format("plain sheet", ())

FORMATS = (
    Format("BDF", ("test_time_second", "test_time_millisecond", "=Test Time / s", "=Test Time / ms")),
    Format(
        "Battery Archive",
        ("Cycle_Index, Environment_Temperature (C)", "Cycle_Index, Min_Current (A), Min_Voltage (V)"),
        SI,
    ),
    Format("Landt", ("channel_index, step_name", "Rec, TestTime, Capacity/mAh", "TestTime, SysTime"), SI),
    Format(
        "Neware",
        ("DataPoint, Total Time", "DataPoint, Cumulative Time", "Cycle Index, Total Time", "工步类型", "放电容量",
         "DChg. Cap.", "Record ID, Realtime", "Record Index, Relative Time"),
    ),
    Format("Arbin", ("Data_Point, Test_Time", "Test_Time, Cycle_Index, Step_Index", "Cycle_Index, Vmax_On_Cycle"), SI,
           day_first=False),
    # TestTime is in seconds or minutes as the export was set up, so the clock or the counters must say which.
    Format("Maccor", ("Rec#, Cyc#", "Rec, Cycle C", "Rec, Cycle P", "DPt Time", "AH-IN, AH-OUT"), SI_BUT_TIME,
           day_first=False),
    Format("BioLogic", ("Ecell/V", "Ewe/V", "<Ewe>/V", "Ewe-Ece/V"), columns={"mode": "", "Capacity/mA.h": ""},
           day_first=False),
    Format("BaSyTec", ("DataSet, Command", "Line, Command"), SI, {"State": ""}, day_first=True),
    Format("Novonix", ("Run Time, Potential, Step Type",), columns={"Capacity (Ah)": "Net capacity (Ah)"}),
    Format("PEC", ("Rack, Shelf, Position", "Load On Time"), columns={"Cell": "", "Test": ""}, day_first=False),
    Format("Bitrode", ("Amp-Hours, Watt-Hours", "Total Time, Loop Counter #1"), (*SI, "C"), day_first=False),
    Format("Digatron", ("Prog Time, AhAccu",), SI_BUT_TIME),
    Format("Gamry", ("Pt, T, Vf, Im",), SI, {"Vf": "Voltage", "Im": "Current"}),
    # The summary of a cycle-life test, with a row for each charge and each discharge.
    Format("Gamry cycle life", ("Pt, Type, Cycle, Charge, Vstart, Vend",), ("coulomb", "J", "V", "C"),
           {"Type": "Is discharge", "Charge": "Discharge capacity", "Energy": "Discharge energy",
            "Vend": "Cutoff voltage", "Pt": "", "Time": "", "Duration": "", "Vstart": "", "Tstart": "", "Tend": ""}),
    Format("Gamry impedance", ("Pt, Zreal, Zimag",), ignored_because=IMPEDANCE),
    Format("NASA", ("Voltage_measured, Current_measured",), SI),
    Format("NASA impedance", ("Sense_current, Battery_impedance",), ignored_because=IMPEDANCE),
)  # fmt: skip


@cache
def known_formats() -> tuple[Format, ...]:
    """Return all cycler formats, with those of installed plug-ins first so that they override the built-in ones.

    Raise `UsageError` if a plug-in does not load or is not a `Format`.
    """
    from importlib.metadata import entry_points

    added = []
    for plugin in sorted(entry_points(group=PLUGIN_GROUP), key=lambda plugin: plugin.name):
        try:
            found = plugin.load()
        except Exception as error:
            raise UsageError(
                f"The format plug-in `{plugin.name}` does not load: {error}. Fix or uninstall it."
            ) from error
        if not isinstance(found, Format):
            raise UsageError(f"The plug-in `{plugin.name}` is no fadecast.Format. Fix or uninstall it.")
        added.append(found)
    return (*added, *FORMATS)


@cache
def _formats_by_mark() -> list[tuple[frozenset[str], Format]]:
    """Return each set of normalised column names that identifies a format, paired with that format."""
    return [
        (frozenset(name.strip() if "=" in name else normalise(name) for name in mark.split(",")), known)
        for known in known_formats()
        for mark in known.marks
    ]


def detect_format(names: Collection[str]) -> Format:
    """Return the first cycler format whose identifying columns are all among `names`, or else `PLAIN_SHEET`.

    Any one of the sets of columns in `Format.marks` is enough. `names` holds each header normalised, with and without
    its unit, and also verbatim with `=` prefixed.
    """
    return next((known for mark, known in _formats_by_mark() if mark.issubset(names)), PLAIN_SHEET)
