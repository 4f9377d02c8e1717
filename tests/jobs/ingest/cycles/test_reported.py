import json

import numpy as np
import pandas as pd
import pytest

from tests.cycler import bdf, fading, run

AH = [1.1, 1.09, 1.08, 1.07, 1.06, 1.05]
TABLE = pd.DataFrame({"cycle": range(1, 7), "discharge_capacity_ah": AH})


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": TABLE[::-1]},
        {"a.csv": pd.concat([TABLE, TABLE[2:4]])},
        {"a.csv": TABLE.assign(cycle=[1, 2, 3, 1, 2, 3])},
        {"a.csv": TABLE.assign(discharge_capacity_ah=np.negative(AH))},
        {"a.csv": pd.DataFrame({"循环号": TABLE.cycle, "放电容量(mAh)": np.multiply(AH, 1000)})},
        {"a.csv": TABLE.set_axis(["cycle", "capacity"], axis=1) * [1, 1000],
         "cells.csv": "cell_id,nominal_capacity_ah\na,1.1"},
        {"a.csv": pd.DataFrame({"Cycle_Index": TABLE.cycle, "Test_Time(s)": TABLE.cycle * 9e3, "Current(A)": 0.0,
                                "Voltage(V)": 3.4, "Discharge_Capacity(Ah)": np.cumsum(AH)})},
        {"a/1.csv": TABLE[:4], "a/2.csv": TABLE[2:]},
        {"a/9.csv": TABLE[:3], "a/10.csv": TABLE[3:].assign(cycle=[1, 2, 3])},
        {"a/1.csv": TABLE[:4].assign(discharge_capacity_ah=[*AH[:3], 0.4]), "a/2.csv": TABLE},
    ],
    ids=["reversed", "repeated", "restarted", "negative", "Chinese", "unit by nominal", "running totals", "overlapping",
         "restarted in a second file", "exported mid-cycle first"],
)  # fmt: skip
def test_a_table_gives_each_cycle_once(load_files, files):
    loaded = load_files(files)

    assert (loaded.column("cycle"), loaded.full_ah) == ([1, 2, 3, 4, 5, 6], pytest.approx(AH))


def test_check_ups_keep_their_cycle_numbers_and_further_columns(load_files):
    loaded = load_files({"t.csv": "cell_id,cycle,discharge_capacity_ah,swell_mm,note\na,1,2,0.5,ok\na,101,1.9,,\n"})

    assert (loaded.column("cycle"), loaded.column("kind")) == ([1, 101], ["regular"] * 2)
    assert [extras and json.loads(extras) for extras in loaded.column("extras")] == [{"swell_mm": 0.5}, None]


def test_a_table_can_show_that_a_cycle_is_not_regular(load_files):
    table = TABLE.assign(kind=["", "Check-up", "", "", "", ""], min_voltage_v=[2.5, 2.5, 2.5, 3.6, 2.5, 2.5])
    table.loc[[3, 5], "discharge_capacity_ah"] = [0.4, 0]

    assert load_files({"a.csv": table}).column("kind") == [
        "regular",
        "reference",
        "regular",
        "partial",
        "regular",
        "partial",
    ]


def test_rows_that_cannot_be_right_are_quarantined(load_files):
    text = (
        TABLE.to_csv(index=False)
        + "6,0.5\n7,#REF!\n8,9999\n9,-1\n9.5,1\n"
        + "".join(f"{n},1.00\n" for n in range(10, 40))
    )
    loaded = load_files({"a.csv": text + "40,1."})

    assert loaded.column("cycle") == [1, 2, 3, 4, 5, *range(10, 40)]
    assert loaded.files["a.csv"]["rows_quarantined"] == 7


def test_a_total_row_is_no_cell(load_files):
    loaded = load_files({"a.csv": "cell_id,cycle,discharge_capacity_ah\nA,1,1.1\n#12,1,1.2\nTotal,2,2.3\n"})

    assert (sorted(loaded.cells), loaded.files["a.csv"]["rows_quarantined"]) == (["#12", "A"], 1)


def test_tables_that_contradict_each_other_hold_back_only_that_cell(load_files):
    both = pd.concat([TABLE.assign(cell_id="a"), TABLE.assign(cell_id="b")])
    loaded = load_files({"1.csv": both, "2.csv": TABLE[2:].assign(cell_id="b", discharge_capacity_ah=3.0)})

    assert set(loaded.column("cell_id")) == {"a"}
    assert [row["status"] for row in loaded.files.values()] == ["loaded", "refused"]


def test_a_capacity_without_a_unit_is_refused(load_files):
    assert "names no unit" in load_files({"a.csv": "cycle,capacity\n1,45\n2,44\n"}).refusal


def test_a_table_adds_the_cycles_that_the_logs_lack(load_files):
    log = run(fading(4))
    table = pd.DataFrame({"cycle": [1, 2, 3, 4], "discharge_capacity_ah": [2, 1.98, 1.96, 1.94]})
    loaded = load_files({"a/log.csv": bdf(log[log.cycle > 2]), "a/table.csv": table})

    assert loaded.column("source_file") == ["a/table.csv"] * 2 + ["a/log.csv"] * 2
    assert loaded.files["a/table.csv"]["rows_duplicate"] == 2


def test_curves_may_come_in_a_table_of_their_own(load_files):
    curves = "cell_id,cycle,q_ah_at_3.5v,q_ah_at_3.0v,q_ah_at_2.0v\na,2,0,1.0,1.09\n"
    loaded = load_files({"a.csv": TABLE, "qv.csv": curves})

    (curve,) = loaded.curves
    assert (curve["cycle"], curve["voltage_high_v"], curve["voltage_low_v"]) == (2, 3.5, 2.0)
    assert curve["capacity_ah"] == pytest.approx(np.interp(np.linspace(0, 1.5, 50), [0, 0.5, 1.5], [0, 1, 1.09]))
    assert loaded.full_ah == AH


def test_two_rising_rows_are_no_running_total(load_files):
    loaded = load_files({"a.csv": "cycle,discharge_capacity_ah\n1,0.75\n2,1.66\n"})

    assert loaded.column("discharge_capacity_ah") == [0.75, 1.66]


def test_the_early_capacity_of_sparse_check_ups_is_the_first(load_files):
    cell = load_files({"a.csv": TABLE.assign(cycle=range(1, 600, 100))}).cells["a"]

    assert cell["nominal_capacity_ah"] == AH[0]


def test_check_ups_in_storage_are_numbered_by_day_over_all_tables(load_files):
    stored = pd.DataFrame({"elapsed_days": [0, 7.5, 30, 60, 90, 120], "discharge_capacity_ah": AH})
    loaded = load_files({"a/1.csv": stored.iloc[[4, 0, 2]], "a/2.csv": stored.iloc[[1, 2, 3, 5]]})

    assert (loaded.column("cycle"), loaded.full_ah) == ([1, 2, 3, 4, 5, 6], AH)
    assert loaded.column("elapsed_days") == list(stored.elapsed_days)


LONG = pd.DataFrame({"cycle": range(1, 121), "discharge_capacity_ah": np.linspace(1.1, 1.05, 120)})


@pytest.mark.parametrize(
    ("rows", "added", "code"),
    [
        (slice(100, None), 9_000_000, "cell_cycle_leap"),
        (slice(100, None), 1_000, "cell_cycle_leap"),
        (slice(119, None), 9_000_000, "cell_cycle_leap"),
        (slice(100, 100), 9_000_000, "cycle_mistyped"),
        (slice(100, 100), -90, "cycle_mistyped"),
        (slice(0, 0), 9_000_000, "cycle_mistyped"),
    ],
    ids=["for good", "by a digit", "the last row", "one row", "one row too low", "the first row"],
)
def test_a_slip_in_the_cycle_number_is_repaired(load_files, rows, added, code):
    table = LONG.copy()
    table.loc[rows, "cycle"] += added
    loaded = load_files({"a.csv": table})

    assert (loaded.column("cycle"), loaded.full_ah) == (list(LONG.cycle), pytest.approx(LONG.discharge_capacity_ah))
    assert loaded.findings[code]["severity"] == "warning"


def test_a_leap_in_which_the_cell_faded_is_reported_and_kept(load_files):
    loaded = load_files({"a.csv": LONG.to_csv(index=False) + "1500,0.85\n"})

    assert (loaded.column("cycle")[-1], "cell_cycle_leap" in loaded.findings) == (1500, True)


@pytest.mark.parametrize(("row", "year"), [(20, 2062), (20, 2014), (0, 2042), (1, 2025), (119, 2025)])
def test_a_mistyped_year_costs_that_date_alone(load_files, row, year):
    dates = list(pd.date_range("2024-03-01", periods=120))
    dates[row] = dates[row].replace(year=year)
    loaded = load_files({"a.csv": LONG.assign(start_time=dates)})

    assert [place for place, time in enumerate(loaded.column("start_time")) if time is None] == [row]
    assert len(loaded.full_ah) == 120
    assert str(year) in loaded.findings["date_mistyped"]["detail"]
