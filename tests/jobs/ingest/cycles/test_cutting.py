import numpy as np
import pandas as pd
import pytest

from tests.cycler import Cycle, arbin, bdf, fading, plain, run
from tests.jobs.ingest.cycles.simulated_cell import LAYOUTS, TICK_S, Schedule, logged, simulate


def sampled(features, layout, sampling, interval_s=60):
    log, truth = simulate(features)
    return {"log.csv": LAYOUTS[layout](log)[logged(log, sampling, interval_s)]}, pytest.approx(truth, rel=0.001)


@pytest.mark.parametrize("layout", ["counters run on", "counters reset each cycle", "one counter", "a balance"])
@pytest.mark.parametrize("sampling", ["by the clock", "step ends"])
def test_counters_give_a_thinned_log_its_capacities(load_files, layout, sampling):
    files, truth = sampled({"hold", "rests", "check-up"}, layout, sampling, 300)
    loaded = load_files(files)

    assert loaded.full_ah == truth
    assert loaded.column("kind").count("reference") == 1


@pytest.mark.parametrize(("layout", "sampling"), [("plain", "by the clock"), ("one counter", "step starts")])
def test_where_neither_counter_nor_current_can_tell_it_is_said(load_files, layout, sampling):
    loaded = load_files(sampled({"hold", "rests"}, layout, sampling, 300)[0])

    assert loaded.findings["capacity_uncertain"]["severity"] == "warning"
    assert max(loaded.column("discharge_capacity_ah"), default=0) < 2.2


def test_a_dying_cell_keeps_its_smallest_discharges(load_files):
    files, truth = sampled({"dies", "pulses"}, "plain", "at changes too")

    assert load_files(files).full_ah == truth


def test_a_drive_profile_is_one_cycle_though_the_cycler_counts_its_loops(load_files):
    log, truth = simulate({"braking", "rests"})
    loops = ((log.current > 0) & (log.current.shift() <= 0)).cumsum()
    loaded = load_files({"log.csv": bdf(log.assign(cycle=loops))})

    assert (loaded.column("cycle"), loaded.full_ah) == ([1, 2, 3, 4, 5, 6, 7], pytest.approx(truth, rel=0.001))
    assert not loaded.curves


def test_shallow_cycles_between_full_ones_are_cycles(load_files):
    cycles = [Cycle(2, depth=0.05 if n % 6 else 1) for n in range(13)]

    assert len(load_files({"log.csv": plain(run(cycles, interval_s=30))}).cycles) == 13


def test_a_real_drive_profile_gives_its_net_charge(load_files, real_data):
    for name in ("lg_hg2/25C_LA92", "calce_a123/0C_FUDS", "panasonic_18650pf/n20C_US06"):
        log = pd.read_parquet(real_data / f"dynamic/{name}.parquet")
        loaded = load_files({"log.parquet": log.to_parquet()})

        net_ah = -np.sum(log.current_ampere * log.test_time_second.diff()) / 3600
        assert loaded.column("discharge_capacity_ah") == pytest.approx([net_ah], rel=0.003), name
        assert {finding["severity"] for finding in loaded.findings.values()} == {"info"}


def test_a_mistyped_year_in_a_log_costs_no_row(load_files):
    log = run(fading(3))
    log.loc[100, "clock"] = log.clock[100].replace(year=2042)
    loaded = load_files({"log.csv": arbin(log)})

    assert (len(loaded.full_ah), loaded.files["log.csv"]["rows_loaded"]) == (3, len(log))
    assert {time.year for time in loaded.column("end_time")} == {2024}
    assert "2042" in loaded.findings["date_mistyped"]["detail"]


@pytest.mark.parametrize(
    "load",
    [[-2] * 120 + [1.5] * 60, [-10] * 6 + [0] * 8 + [7.5] * 2 + [-2] * 70 + [0] * 360, [-1] * 70 + [0] * 360],
    ids=["long braking", "pulse test", "titration"],
)
def test_a_discharge_in_pieces_is_one_cycle(load_files, load):
    cell = Schedule("lfp", 0.0)
    for _ in range(2):
        cell.go_to(1, 1, [2])
        cell.go_to(2, 0, load)
    log = pd.concat(cell.steps, ignore_index=True)
    loaded = load_files({"log.csv": plain(log.assign(time=TICK_S * (log.index + 1)))})

    assert loaded.column("discharge_capacity_ah") == pytest.approx([2, 2], rel=0.001)


def test_a_load_that_changes_faster_than_it_is_logged_is_reported(load_files):
    log = run(fading(2), interval_s=60)
    load = np.where(log.state == "D", np.random.default_rng(0).uniform(0.1, 1.9, len(log)), 1)
    loaded = load_files({"log.csv": plain(log.assign(current=log.current * load))})

    assert "faster than it is logged" in loaded.findings["capacity_uncertain"]["detail"]
