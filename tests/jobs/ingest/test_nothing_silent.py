"""Whatever a file holds is used, or named with the reason."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fadecast
from fadecast.jobs.api.keywords import parse_forecast_day
from tests import cycler

AH = "discharge_capacity_ah"
CYCLES = cycler.fading(3)
LOG = cycler.run(CYCLES)
TRUTH = pytest.approx([cycle.capacity_ah for cycle in CYCLES], rel=0.003)
# For a column's name without its unit: another name for it, its unit, and a thousandth of that.
SPELLINGS = {
    "Time": ("elapsed_time", "s", "ms"),
    "Current": ("I", "A", "mA"),
    "Voltage": ("U", "V", "mV"),
    "Charge capacity": ("Q in", "Ah", "mAh"),
    "Discharge capacity": ("CapD", "Ah", "mAh"),
}


def life(name, first_ah=3.0, count=60):
    cycles = np.arange(1, count + 1)
    return pd.DataFrame({"cell_id": name, "cycle": cycles, AH: (first_ah * (1 - cycles / 800)).round(6)})


def lab(names="ABC"):
    return pd.concat([life(name, 3 + place / 100) for place, name in enumerate(names)], ignore_index=True)


def mangled(random):
    """A valid log with its columns renamed, rescaled, reordered and added to, and the headers that now mislead."""
    values = (LOG.time, LOG.current, LOG.voltage, LOG.charged, LOG.discharged)
    columns, misleading = {"Date": LOG.clock} if random.random() < 0.5 else {}, []
    victim = random.choice([*SPELLINGS, ""])
    for (name, (alias, unit, milli)), column in zip(SPELLINGS.items(), values, strict=True):
        unit, factor = (unit, 1) if random.random() < 0.5 else (milli, 1000)
        fault = random.choice(["name", "larger", "smaller", "unitless"]) if name == victim else None
        word = "Kanal7x" if fault == "name" else random.choice([name, alias])
        header = word if fault == "unitless" else random.choice(["{} ({})", "{}/{}", "{}_{}"]).format(word, unit)
        columns[header] = column * factor * {"larger": 1000, "smaller": 0.001}.get(fault, 1)
        misleading += [header] if fault else []
    columns[random.choice(["Pressure (bar)", "Power (W)", "Note", "dV/dt (V/s)"])] = random.random(len(LOG))
    return pd.DataFrame(columns)[random.permutation(list(columns))], misleading


def test_a_mangled_log_gives_the_same_capacities_or_names_the_column(tmp_path):
    random = np.random.default_rng(0)
    logs = {f"log{number}": mangled(random) for number in range(120)}
    files = {f"{name}.csv": log for name, (log, _) in logs.items()}
    files["cells.csv"] = pd.DataFrame({"cell_id": list(logs), "nominal_capacity_ah": 2})
    read = fadecast.read(cycler.write(tmp_path, files))

    for name, (log, misleading) in logs.items():
        told = read.findings[(read.findings.path == f"{name}.csv") & (read.findings.severity != "info")]
        is_named = any(f"`{header}`" in detail for header in misleading for detail in told.detail)
        assert is_named or list(read.cycles[AH][read.cycles.cell_id == name]) == TRUTH, (list(log), misleading)


@pytest.mark.parametrize(
    "sensors",
    [
        {"Aux_Temperature(C)_1": 31.0},
        {"Aux_Temperature_1(C)": 0.0, "Aux_Temperature_2(C)": 31.0},
        {"Aux #1": -2501.7, " Units": " C ", "Aux #2": 31.0, " Units ": " C "},
        {"Aux. ΔT(℃)": 2.0, "Aux_CH1 T(℃)": 31.0},
        {"Ambient temperature (°C)": 20.0, "LogTempMid": 31.0},
        {"Thermocouple 3 (°F)": 87.8},
    ],
    ids=lambda sensors: next(iter(sensors)),
)
def test_the_cells_own_live_sensor_gives_its_temperature(load_files, sensors):
    loaded = load_files({"log.csv": cycler.arbin(LOG).assign(**sensors)})

    assert loaded.column("temperature_c") == pytest.approx([31] * 3)


def test_an_unused_column_is_named(load_files):
    loaded = load_files({"log.csv": cycler.plain(LOG).assign(Pressure=1)})

    assert "`Pressure`" in loaded.findings["columns_unused"]["detail"]


def test_a_wide_sheet_keeps_cells_named_like_conditions_and_names_its_statistics(load_files):
    wide = lab(["DOD80-1", "CE01", "Mean"]).pivot_table(AH, "cycle", "cell_id").add_suffix(" (Ah)")
    loaded = load_files({"wide.csv": wide.reset_index()})

    assert list(loaded.cells) == ["CE01", "DOD80-1"]
    assert "`Mean (Ah)`" in loaded.findings["columns_unused"]["detail"]


@pytest.mark.parametrize("order", ["Unit", "cycle"])
def test_an_unknown_column_of_numbers_tells_cells_apart(load_files, order):
    table = lab([11, 12, 13]).rename(columns={"cell_id": "Unit"}).sort_values(order, kind="stable")

    assert list(load_files({"x.csv": table}).cells) == ["11", "12", "13"]


def test_a_record_that_starts_over_as_new_is_refused_and_one_that_carries_on_is_one_cell(load_files):
    resumed = life("A", count=120).assign(cycle=lambda table: (table.cycle - 1) % 60 + 1, run=[1] * 60 + [2] * 60)
    loaded = load_files({"twice.csv": lab().assign(cell_id="B"), "resumed.csv": resumed})

    assert "cell B start again on line 62" in loaded.refusal
    assert {name: cell["cycle_count"] for name, cell in loaded.cells.items()} == {"A": 120}


def test_a_cells_dated_folders_are_one_cell_and_its_loose_files_are_told_of(load_files):
    first, second = cycler.bdf(LOG[:100]), cycler.bdf(LOG[100:])

    assert list(load_files({"a/2024-05-14/x.csv": first, "a/raw/week 2/x.csv": second}).cells) == ["a"]
    assert "cell_may_be_split" in load_files({"may.csv": first, "june.csv": second}).findings


def test_a_misspelt_declaration_or_id_is_a_warning(load_files):
    findings = load_files({"all.csv": lab(["c01", "c02"]), "cells.csv": "cell_id,eol_treshold\nC1,0.7\n"}).findings

    assert "may be `eol_threshold`" in findings["columns_unused"]["detail"]
    assert {findings[code]["severity"] for code in ("columns_unused", "cell_id_differs")} == {"warning"}


def test_a_table_declares_what_cells_csv_does_not(load_files):
    table = lab([1.0, 2.0]).assign(eol_threshold="70 % SOH", nominal_capacity_mah=3100, lot=lambda t: t.cycle // 30)
    loaded = load_files({"all.csv": table, "cells.csv": "cell_id,nominal_capacity_ah\n1,3.2\n"})

    declared = [(cell["nominal_capacity_ah"], cell["eol_threshold"]) for cell in loaded.cells.values()]
    assert np.allclose(declared, [(3.2, 0.7), (3.1, 0.7)])
    assert "`lot` changes" in loaded.findings["declaration_varies"]["detail"]


@pytest.mark.parametrize("files", [1, 2])
def test_a_change_from_ah_to_mah_is_mended_and_told(load_files, files):
    table = life("A").assign(**{AH: lambda t: t[AH] * np.where(t.cycle <= 30, 1000, 1)})
    loaded = load_files({f"{part}.csv": table[60 // files * part : 60 // files * (part + 1)] for part in range(files)})

    assert loaded.full_ah == pytest.approx(list(life("A")[AH]))
    assert "mAh" in loaded.findings["cell_unit_changes"]["detail"]


def test_charge_and_nominal_capacities_that_cannot_be_right_are_told(load_files):
    table = life("A").assign(charge_capacity_ah=lambda t: 0.9 * t[AH], nominal_capacity_ah=2)

    assert {"cell_charge_unbalanced", "cell_above_nominal"} <= load_files({"a.csv": table}).findings.keys()


def test_one_table_may_hold_cycled_and_stored_cells(load_files):
    stored = life("S", count=5).rename(columns={"cycle": "elapsed_days"})
    loaded = load_files({"all.csv": pd.concat([life("A"), stored])})

    assert loaded.column("elapsed_days") == [None] * 60 + [1, 2, 3, 4, 5]
    assert loaded.files["all.csv"]["rows_quarantined"] == 0


WIDE = pd.concat([life("A", count=200), lab("BC")]).pivot_table(AH, "cycle", "cell_id")


@pytest.mark.parametrize(
    "table",
    [
        pl.from_pandas(lab()),
        pa.table(lab()),
        pd.concat({name: rows.drop(columns="cell_id") for name, rows in lab().groupby("cell_id")}),
        lab().set_index(["cell_id", "cycle"])[AH],
        WIDE.reset_index().melt("cycle", value_name=AH),
    ],
    ids=["Polars", "Arrow", "an unnamed index", "a Series", "empty rows"],
)
def test_any_table_is_read_from_python(table):
    read = fadecast.read(table, decimal_mark="point")

    assert (list(read.cells.cell_id), read.cells.cycle_count.min()) == (["A", "B", "C"], 60)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fadecast.read(pl.from_pandas(lab()).lazy()), "is a LazyFrame"),
        (lambda: fadecast.read(lab(), timezone="Mars"), "`timezone` is wrong"),
        (lambda: fadecast.read(lab().assign(**{AH: pd.Timestamp(0)})), "`cycles`"),
        (lambda: parse_forecast_day("1 April"), "2026-04-01"),
    ],
)
def test_bad_input_from_python_names_its_cause(call, cause):
    with pytest.raises(fadecast.FadecastError, match=cause):
        call()


SLOW = cycler.run(cycler.fading(3, c2={"rate": 0.1}))
DENSE = cycler.run(CYCLES, interval_s=10, first_row_s=10)
DAMAGED = {
    "hours lost in a spreadsheet": cycler.plain(LOG).assign(
        **{"Time (s)": [f"{s // 60 % 60:02.0f}:{s % 60:04.1f}" for s in LOG.time]},
        Date=LOG.clock.dt.strftime("%d/%m/%Y %H:%M"),
    ),
    "a clock without seconds": cycler.clocked(DENSE, "%Y-%m-%d %H:%M"),
    "a discharge counter that is net": cycler.plain(LOG).assign(discharge_capacity_ah=LOG.discharged - LOG.charged),
    "one range ten times too high": cycler.arbin(SLOW).assign(
        **{"Current(A)": SLOW.current * np.where((SLOW.cycle == 2) & (SLOW.state == "D"), 10, 1)}
    ),
    "no sign, opening late in a charge": cycler.plain(LOG[LOG.state != "R"][24:].assign(current=LOG.current.abs())),
    "equivalent full cycles": pd.DataFrame({"EFC": [0.4, 97.1, 193.8], AH: [2, 1.98, 1.96]}),
    "capacity in and out": pd.DataFrame(
        {"Cycle": [1, 2, 3], "Capacity in (Ah)": 2.1, "Capacity out (Ah)": TRUTH.expected}
    ),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_the_rest_of_a_file_settles_what_one_column_leaves_open(load_files, damage):
    loaded = load_files({"log.csv": DAMAGED[damage]})

    assert loaded.column(AH) == pytest.approx(TRUTH.expected, rel=0.006)


def test_inspect_shows_each_file_of_an_archive_with_its_unused_columns(fadecast, tmp_path):
    log = cycler.plain(LOG).assign(Pressure=1).to_csv(index=False)
    cycler.write(tmp_path, {"lab.zip": cycler.zipped({"a.csv": log, "notes.txt": "Ana was here"})})
    code, shown, _ = fadecast("inspect", tmp_path / "lab.zip")

    assert code == 0
    assert all(words in shown for words in ("lab.zip/a.csv", "`Pressure`", "Cycles: 3", "would not be loaded"))
