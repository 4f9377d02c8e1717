from dataclasses import replace

import pandas as pd
import pytest

from tests.cycler import Cycle, arbin, bdf, fading, plain, run


def letters(loaded):
    return "".join({"regular": ".", "reference": "R", "partial": "p"}[kind] for kind in loaded.column("kind"))


def declared(columns="", values=""):
    return {"cells.csv": f"cell_id,nominal_capacity_ah{columns}\nlog,2.0{values}\n"}


@pytest.mark.parametrize(
    ("changed", "kinds"),
    [
        ({"c3": {"rate": 0.1}}, "..R...."),
        ({"c3": {"rate": 3}}, "..R...."),
        ({"c3": {"depth": 0.9}}, "..p...."),
        ({"c3": {"rate": 0.1, "depth": 0.6}}, "..p...."),
        ({"c1": {"charged": False}}, "p......"),
        ({"c3": {"capacity_ah": 1.5}}, "......."),
    ],
    ids=["slow", "fast", "stopped short", "check-up stopped short", "half full at first", "a true dip"],
)
def test_kinds(load_files, changed, kinds):
    assert letters(load_files({"log.csv": plain(run(fading(7, **changed), charge_state=0.6))})) == kinds


def test_a_first_discharge_from_a_full_cell_counts(load_files):
    assert letters(load_files({"log.csv": plain(run(fading(4, c1={"charged": False}), charge_state=1))})) == "...."


@pytest.mark.parametrize(("count", "kinds"), [(1, "p"), (2, ".p"), (4, "...p")])
def test_a_discharge_still_running_is_partial(load_files, count, kinds):
    assert letters(load_files({"log.csv": plain(run(fading(count))[:-12])})) == kinds


def test_a_lasting_change_of_rate_becomes_the_routine(load_files):
    cycles = [replace(cycle, rate=1 if n < 25 else 2) for n, cycle in enumerate(fading(50, loss=0.001))]

    assert set(letters(load_files({"log.csv": plain(run(cycles))}))) == {"."}


def partial_depth(count):
    return [replace(cycle, depth=0.6 if n % 5 else 1) for n, cycle in enumerate(fading(count, loss=0.002))]


def test_a_cell_at_partial_depth_is_judged_by_its_check_ups(load_files):
    loaded = load_files({"log.csv": plain(run(partial_depth(14))), **declared()})

    assert letters(loaded) == "R....R....R..."
    assert loaded.cells["log"]["soh_basis"] == "reference"


def test_a_check_up_still_running_is_no_crash(load_files):
    assert letters(load_files({"log.csv": plain(run(partial_depth(11))[:-12])})) == "R....R....p"


def test_partial_depth_without_check_ups_has_no_basis(load_files):
    cell = load_files({"log.csv": plain(run([Cycle(2, depth=0.6)] * 6)), **declared()}).cells["log"]

    assert cell["soh_basis"] == "none"
    assert "60% of its nominal" in cell["soh_basis_reason"]


def test_a_fixed_throughput_hides_fade_and_so_has_no_basis(load_files):
    cycles = [replace(cycle, depth=1.7 / cycle.capacity_ah) for cycle in fading(25, loss=0.002)]

    assert "same charge" in load_files({"log.csv": plain(run(cycles)), **declared()}).cells["log"]["soh_basis_reason"]


def test_a_cold_cell_is_held_to_its_initial_capacity(load_files):
    cell = load_files({"log.csv": plain(run(fading(first_ah=1.4))), **declared(",temperature_c", ",-10")}).cells["log"]

    assert (cell["soh_basis"], cell["eol_reference"]) == ("regular", "initial")


def test_a_cold_cell_with_warm_check_ups_is_judged_by_those(load_files):
    log = run([Cycle(1.4, temperature_c=-10) if n % 4 else Cycle(2) for n in range(9)])
    loaded = load_files({"log.csv": bdf(log).assign(ambient_temperature_celsius=log.celsius), **declared()})

    assert (letters(loaded), loaded.cells["log"]["soh_basis"]) == ("R...R...R", "reference")


def test_a_nominal_capacity_in_the_wrong_unit_is_not_believed(load_files):
    cell = load_files({"log.csv": plain(run(fading())), "cells.csv": "cell_id,nominal_capacity_ah\nlog,2000\n"}).cells[
        "log"
    ]

    assert (cell["soh_basis"], "Check the units" in cell["soh_basis_reason"]) == ("none", True)


def test_without_a_nominal_capacity_the_early_one_is_used(load_files):
    cell = load_files({"log.csv": plain(run(fading()))}).cells["log"]

    assert (cell["nominal_basis"], cell["nominal_capacity_ah"]) == ("early_capacity", pytest.approx(1.96, rel=0.001))


REUSED = {"ch1/old.csv": arbin(run(fading(8, loss=0.03))), "ch1/new.csv": arbin(run(fading(5), "2024-06-01"))}


def test_a_lasting_jump_after_a_gap_flags_a_reused_channel(load_files):
    assert "at cycle 9" in load_files(REUSED).cells["ch1"]["reuse_reason"]


def test_recovery_after_a_rest_is_not_reuse(load_files):
    cycles = fading(12, loss=0.02, c7={"pause_s": 9e5, "capacity_ah": 1.95})

    assert load_files({"log.csv": arbin(run(cycles))}).cells["log"]["reuse_reason"] is None


def test_a_changed_barcode_flags_a_reused_channel(load_files):
    first, second = (arbin(run(fading(2), start)) for start in ("2024-05-14", "2024-06-14"))
    files = {"ch1/a.csv": first.assign(Barcode="EL1508"), "ch1/b.csv": "Barcode:,EL1509\n" + second.to_csv(index=False)}

    assert "EL1508 and EL1509" in load_files(files).cells["ch1"]["reuse_reason"]


def test_the_cell_sheet_maps_a_channel_and_dates_to_cells(load_files):
    sheet = "cell_id,channel,from,until\nA,ch1,,2024-05-15\nB,ch1,2024-06-01,\n"
    cells = load_files(REUSED | {"cells.csv": sheet}).cells

    assert {name: (cell["cycle_count"], cell["reuse_reason"]) for name, cell in cells.items()} == {
        "A": (8, None),
        "B": (5, None),
    }


@pytest.mark.parametrize(("charge_state", "kinds"), [(1, "."), (0.6, "p")])
def test_a_lone_discharge_is_judged_by_its_voltages(load_files, charge_state, kinds):
    log = run([Cycle(2, charged=False)], charge_state=charge_state)

    assert letters(load_files({"log.csv": plain(log)})) == kinds


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_closing_discharge_to_storage_is_partial(load_files, count):
    log = run(fading(count, **{f"c{count}": {"depth": 0.4}}))

    assert letters(load_files({"log.csv": plain(log)})) == "." * (count - 1) + "p"


@pytest.mark.parametrize(
    ("charged", "discharged", "kinds"),
    [
        ([0, 2, 2, 2], [1.7, 2, 2, 2], "p..."),
        ([None] * 4, [0.3, 2, 2, 2], "p..."),
        ([2, 2, 2, 2], [2, 2, 2, 0.8], "...p"),
        ([2, 0.3, 2, 2], [2, 0.3, 2, 2], ".p.."),
        ([2, 2, 0.9, 0.1], [2, 2, 0.9, 0.1], "...."),
        ([None] * 4, [2, 2, 0.9, 0.1], "...."),
    ],
    ids=["opens uncharged", "opens by emptying", "closes to storage", "tripped charge", "dies", "dies, no charges"],
)
def test_a_table_shows_partial_cycles_by_its_capacities(load_files, charged, discharged, kinds):
    table = pd.DataFrame({"cycle": [1, 2, 3, 4], "charge_capacity_ah": charged, "discharge_capacity_ah": discharged})

    assert letters(load_files({"a.csv": table})) == kinds


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("last_cycle", [5, 9])
def test_a_sensor_at_exactly_zero_makes_no_check_ups(load_files, noise, last_cycle):
    log = run(fading(9))
    celsius = (log.celsius + noise * (log.index % 3)).mask(log.cycle.between(4, last_cycle), 0)

    assert letters(load_files({"log.csv": bdf(log).assign(ambient_temperature_celsius=celsius)})) == "." * 9


def test_recovery_after_a_check_up_is_not_reuse(load_files):
    check_up = Cycle(2.4, rate=0.05)
    cycles = [check_up, *fading(8, loss=0.03), check_up, *fading(6)]

    assert load_files({"log.csv": arbin(run(cycles))}).cells["log"]["reuse_reason"] is None
