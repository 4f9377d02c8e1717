"""Logs and tables whose plain reading would be silently wrong."""

import numpy as np
import pandas as pd
import pytest

from tests.cycler import Cycle, arbin, bdf, fading, format_as_clock, plain, run

CYCLES = fading(5)
TRUTH = [cycle.capacity_ah for cycle in CYCLES]
LOG = run(CYCLES, interval_s=30)


@pytest.mark.parametrize(("left", "rate"), [(0.13, 1), (0.13, 5), (0.03, 2)], ids=["slow", "fast", "little"])
def test_a_first_discharge_that_only_empties_the_cell_is_a_partial_cycle(load_files, left, rate):
    log = run([Cycle(2.0, rate=rate, charged=False), *CYCLES], charge_state=left, interval_s=10)
    loaded = load_files({"a.csv": arbin(log)})

    assert loaded.column("kind") == ["partial"] + ["regular"] * 5
    assert loaded.column("discharge_capacity_ah") == pytest.approx([2 * left, *TRUTH], rel=0.01)
    assert "cell_partial_cycles" in loaded.findings


@pytest.mark.parametrize(("later_ah", "basis"), [(1.0, "none"), (1.7, "regular")])
def test_capacity_that_is_lost_across_missing_logs_is_named(load_files, later_ah, basis):
    later = run(fading(4, first_ah=later_ah), start="2024-07-21")
    loaded = load_files({"a/1.csv": arbin(LOG), "a/2.csv": arbin(later)})

    assert "across a gap of 67 days before a/2.csv" in loaded.findings["cell_logs_missing"]["detail"]
    assert loaded.cells["a"]["soh_basis"] == basis


@pytest.mark.parametrize(
    "later",
    [
        run(fading(4, first_ah=1.9), start="2024-07-21"),
        run(fading(4, first_ah=1.0), start="2024-07-21").assign(cycle=lambda log: log.cycle + 600),
    ],
    ids=["a pause", "counted by the cycler"],
)
def test_a_gap_that_hides_no_cycles_needs_no_word(load_files, later):
    assert "cell_logs_missing" not in load_files({"a/1.csv": arbin(LOG), "a/2.csv": arbin(later)}).findings


@pytest.mark.parametrize("first_row_s", [1, 7, 30, 55])
def test_resistance_does_not_depend_on_when_the_first_row_is_logged(load_files, first_row_s):
    seconds = np.arange(first_row_s, 3000, 30)
    log = pd.DataFrame({"time": [0, 100, *(100 + seconds)], "current": [0, 0, *[-2.0] * len(seconds)]})
    log["voltage"] = [4.2, 4.2, *(4.1 - 0.0004 * seconds)]

    assert load_files({"a.csv": plain(log)}).column("resistance_ohm") == pytest.approx([(0.1 + 0.0004 * 30) / 2])


@pytest.mark.parametrize("header", ["Temperature (C)", "Temperature", "Aux_Temperature_2(C)"])
@pytest.mark.parametrize("celsius", [-10, 25, 45])
def test_kelvins_are_not_taken_for_celsius(load_files, header, celsius):
    log = plain(LOG).assign(**{header: celsius + 273.15})

    assert load_files({"a.csv": log}).column("temperature_c") == pytest.approx([celsius] * 5)


def test_kelvins_in_a_table_and_in_the_cell_sheet(load_files):
    table = pd.DataFrame({"cycle": [1, 2], "discharge_capacity_ah": [2, 1.99], "temperature_c": 318.15})
    loaded = load_files({"a.csv": table, "cells.csv": "cell_id,temperature_c\na,298.15\nb,45\n"})

    assert loaded.column("temperature_c") == [45, 45]
    assert [cell["temperature_c"] for cell in loaded.cells.values()] == [25, 45]


@pytest.mark.parametrize("period_s", [36_000, 10_000, 2**15])
def test_a_timer_that_overflows(load_files, period_s):
    log = plain(run(CYCLES, interval_s=600, amps=0.25))
    log["Time (s)"] = format_as_clock(log["Time (s)"] % period_s)

    assert load_files({"a.csv": log}).full_ah == pytest.approx(TRUTH, rel=0.01)


def test_a_logger_that_drops_out_loses_no_charge_but_a_pause_adds_none(load_files):
    log = run(CYCLES, interval_s=10, amps=0.5)
    is_lost = log.step_time.between(3000, 3300) | log.step_time.between(9000, 9300)
    paused = log.assign(time=log.time + 300 * (log.step_time == 3000).cumsum())

    assert load_files({"a.csv": plain(log[~is_lost])}).full_ah == pytest.approx(TRUTH, rel=0.002)
    assert load_files({"a.csv": plain(paused)}).full_ah == pytest.approx(TRUTH, rel=0.002)


@pytest.mark.parametrize("factor", [0.1, 10, 0.01])
def test_current_in_another_unit_for_some_cycles(load_files, factor):
    log = LOG.assign(current=LOG.current * np.where(LOG.cycle.isin([3, 4]), factor, 1))

    assert load_files({"a.csv": bdf(log)}).full_ah == pytest.approx(TRUTH, rel=0.003)


def test_a_counter_that_tops_out(load_files):
    moved = (LOG.charged + LOG.discharged).diff().fillna(0).groupby([LOG.cycle, LOG.step]).cumsum()
    log = plain(LOG.assign(current=LOG.current.round())).assign(**{"Capacity (mAh)": np.minimum(1000 * moved, 1800)})

    assert load_files({"a.csv": log}).full_ah == pytest.approx(TRUTH, rel=0.003)


def test_a_discharge_that_follows_an_aborted_one_is_a_cycle_of_its_own(load_files):
    log = run(fading(5, c3={"depth": 0.35}), interval_s=30)
    discharges = log[log.state == "D"]
    loaded = load_files({"a.csv": plain(discharges.assign(time=discharges.step_time)).assign(Cycle=discharges.cycle)})

    assert loaded.column("kind") == ["regular", "regular", "partial", "regular", "regular"]


def test_numbered_cells_that_take_turns_on_a_channel(load_files):
    turns = [bdf(run(fading(2), start=f"2024-05-{day}")).assign(id=day) for day in (14, 15, 16)]

    assert list(load_files({"a.csv": pd.concat(turns).drop(columns="test_time_second")}).cells) == ["14", "15", "16"]


def test_several_discharges_that_are_summed_in_one_row_give_no_soh(load_files):
    table = pd.DataFrame({"cycle": range(1, 51), "discharge_capacity_ah": np.linspace(2.9, 2.8, 50)})
    table.loc[[19, 39], "discharge_capacity_ah"] = 8.4
    loaded = load_files({"a.csv": table, "cells.csv": "cell_id,nominal_capacity_ah\na,3\n"})

    assert (loaded.column("kind").count("reference"), loaded.cells["a"]["soh_basis"]) == (2, "regular")


@pytest.mark.parametrize(("header", "per_day"), [("Days Passed", 1), ("Test day", 1), ("Storage time / hours", 24)])
def test_names_for_the_time_in_storage(load_files, header, per_day):
    table = pd.DataFrame({header: np.array([0, 30, 60]) * per_day, "Discharge capacity (Ah)": [2, 1.99, 1.98]})

    assert load_files({"a.csv": table}).column("elapsed_days") == [0, 30, 60]


def test_check_ups_at_no_whole_equivalent_cycle(load_files):
    table = pd.DataFrame({"EFC": [0, 250, 500, 753.4, 1000], "Capacity (Ah)": [2, 1.95, 1.9, 1.85, 1.8]})

    assert load_files({"a.csv": table}).column("cycle") == [0, 250, 500, 753, 1000]
