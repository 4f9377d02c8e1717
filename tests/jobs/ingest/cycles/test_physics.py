import numpy as np
import pandas as pd
import pytest

from tests import cycler
from tests.cycler import arbin, bdf, clocked, fading, plain, resetting_counter, run

TRUE_AH = [cycle.capacity_ah for cycle in fading(4)]
TRUTH = pytest.approx(TRUE_AH, rel=0.001)
LOG = run(fading(4))
THIRD = LOG.index[(LOG.cycle == 3) & (LOG.state == "D")]
COUNTER = "Discharge_Capacity(Ah)"
NOMINAL = {"cells.csv": "cell_id,nominal_capacity_ah\nlog,2.0\n"}


def with_counter(values, log=LOG):
    return arbin(log).assign(**{COUNTER: values})


@pytest.mark.parametrize(
    "counter",
    [
        LOG.discharged,
        -LOG.discharged,
        resetting_counter(LOG, "discharged", "cycle"),
        resetting_counter(LOG, "discharged", "cycle", "step"),
        resetting_counter(LOG.assign(cycle=LOG.cycle.replace(3, 2)), "discharged", "cycle"),
        resetting_counter(LOG.assign(late=LOG.index > THIRD[9]), "discharged", "cycle", "late"),
        resetting_counter(LOG, "discharged", "cycle").mask(LOG.index == THIRD[9], 65535),
        resetting_counter(LOG, "discharged", "cycle").mask(LOG.index.isin(THIRD[9:12])),
    ],
    ids=["never", "negative", "each cycle", "each step", "one missed", "mid-discharge", "sentinel", "blank"],
)
def test_a_counter_is_followed_however_it_resets(load_files, counter):
    assert load_files({"log.csv": with_counter(counter)}).full_ah == TRUTH


def test_a_counter_that_sticks_loses_to_the_current(load_files):
    stuck = resetting_counter(LOG, "discharged", "cycle").mask((LOG.cycle == 3) & (LOG.index > THIRD[19])).ffill()
    loaded = load_files({"log.csv": with_counter(stuck)})

    assert loaded.full_ah == TRUTH
    assert loaded.findings["counter_disagrees"]["rows"] == 1


def test_a_rounded_current_loses_to_the_counter(load_files):
    log = run(fading(4), amps=1.76)

    assert load_files({"log.csv": arbin(log.assign(current=log.current.round(0)))}).full_ah == TRUTH


def test_a_rounded_counter_loses_to_the_current(load_files):
    assert load_files({"log.csv": with_counter(LOG.discharged.round(1))}).full_ah == TRUTH


def test_the_current_can_come_from_the_counters(load_files):
    assert load_files({"log.csv": arbin(LOG).drop(columns="Current(A)")}).full_ah == TRUTH


def test_a_steps_first_interval_carries_the_new_current(load_files):
    assert load_files({"log.csv": plain(run(fading(4), first_row_s=120))}).full_ah == TRUTH


def test_nothing_is_counted_across_a_pause(load_files):
    paused = LOG.assign(time=LOG.time + 5 * 3600 * (LOG.index > THIRD[9]))
    loaded = load_files({"log.csv": plain(paused)})

    one_interval_ah = 2.0 * 120 / 3600
    assert loaded.column("discharge_capacity_ah")[2] == pytest.approx(TRUE_AH[2] - one_interval_ah, rel=0.001)
    assert loaded.findings["gap"]["rows"] == 1


def test_lost_rows_make_a_cycle_partial_unless_the_counter_ran_on(load_files):
    holed = LOG.drop(THIRD[8:20])

    assert load_files({"log.csv": plain(holed)}).column("kind") == ["regular", "regular", "partial", "regular"]
    assert load_files({"log.csv": arbin(holed)}).full_ah == TRUTH


@pytest.mark.parametrize("rests", [True, False])
@pytest.mark.parametrize("spoil", [np.negative, np.abs])
def test_the_voltage_gives_the_currents_sign(load_files, spoil, rests):
    log = LOG if rests else LOG[LOG.state != "R"].assign(time=lambda log: (log.charged + log.discharged) * 1800)
    loaded = load_files({"log.csv": plain(log.assign(current=spoil(log.current)))})

    assert loaded.full_ah == TRUTH
    assert "voltage" in loaded.findings["current_sign"]["detail"]


def test_noise_at_rest_is_neither_a_cycle_nor_a_sign(load_files):
    noise = np.random.default_rng(1).normal(-0.003, 0.003, len(LOG)) * (LOG.state == "R")
    loaded = load_files({"log.csv": plain(LOG.assign(current=LOG.current + noise))})

    assert loaded.column("discharge_capacity_ah") == TRUTH
    assert "current_sign" not in loaded.findings


def test_regeneration_pulses_do_not_cut_a_discharge(load_files):
    log = run(fading(4), interval_s=10)
    pulses = (log.state == "D") & (log.index % 10 == 0)

    assert load_files({"log.csv": plain(log.assign(current=log.current.mask(pulses, 0.5)))}).column("cycle") == [
        1,
        2,
        3,
        4,
    ]


def test_discharges_count_apart_when_no_charge_is_logged(load_files):
    assert load_files({"log.csv": plain(LOG[LOG.step > 1])}).full_ah == TRUTH


@pytest.mark.parametrize(
    "files",
    [
        {"log.csv": bdf(LOG).assign(test_time_second=LOG.time * 1000)},
        {"log.csv": bdf(LOG).assign(test_time_second=LOG.time / 3600)},
        {"log.csv": plain(LOG.assign(time=LOG.time * 1000))},
        {"log.csv": plain(LOG.assign(current=LOG.current * 1000))},
        {"log.csv": plain(LOG.assign(voltage=LOG.voltage * 1000))},
        {"log.csv": arbin(LOG.assign(current=LOG.current * 1000))},
        {"log.csv": arbin(LOG.assign(charged=LOG.charged * 1000, discharged=LOG.discharged * 1000))},
        {
            "log.csv": pd.DataFrame({"time": LOG.time / 60, "current": LOG.current * 1000, "voltage": LOG.voltage}),
            **NOMINAL,
        },
        {"log.csv": pd.DataFrame({"t": LOG.time, "I": LOG.current * 1000, "U": LOG.voltage, COUNTER: LOG.discharged})},
    ],
    ids=["ms", "hours", "ms, no clock", "mA", "mV", "mA beside Ah", "mAh beside A", "by nominal", "by counter"],
)
def test_wrong_or_missing_units_are_settled_and_reported(load_files, files):
    loaded = load_files(files)

    assert loaded.full_ah == TRUTH
    assert any("unit" in code for code in loaded.findings)


def test_units_that_nothing_settles_are_refused(load_files):
    bare = plain(LOG).set_axis(["time", "current", "voltage"], axis=1)

    assert "No unit is given for `time` and `current`" in load_files({"log.csv": bare}).refusal


@pytest.mark.parametrize(
    ("column", "value", "rule"),
    [
        ("voltage", 65535, "voltage_volt_out_of_range"),
        ("voltage", 99.99, "voltage_spike"),
        ("voltage", 0, "voltage_spike"),
        ("current", -9999, "current_sentinel"),
        ("current", np.inf, "current_ampere_out_of_range"),
        ("time", np.nan, "test_time_second_unreadable"),
        ("time", 0, "time_goes_back"),
        ("time", 1e8, "time_goes_back"),
    ],
)
def test_a_bad_row_is_quarantined_and_costs_no_capacity(load_files, column, value, rule):
    loaded = load_files({"log.csv": plain(LOG.assign(**{column: LOG[column].mask(LOG.index == THIRD[9], value)}))})

    assert loaded.full_ah == TRUTH
    assert loaded.files["log.csv"]["rows_quarantined"] == 1
    assert rule in loaded.findings["rows_quarantined"]["detail"]
    assert f"line {THIRD[9] + 2}." in loaded.findings["rows_quarantined"]["detail"]


@pytest.mark.parametrize(
    "table",
    [
        plain(LOG.assign(time=LOG.step_time)),
        plain(LOG).assign(**{"Time (s)": cycler.format_as_clock((LOG.time + 70_000) % 86400)}),
        plain(pd.concat([LOG[:150], LOG[100:]])),
        clocked(pd.concat([LOG[150:], LOG[:150]])),
        clocked(LOG, "%H:%M:%S").rename(columns={"Timestamp": "Time"}).assign(Date=LOG.clock.dt.strftime("%d.%m.%Y")),
    ],
    ids=["step time", "time of day", "rows exported twice", "halves swapped", "date and time apart"],
)
def test_time_that_goes_back_is_made_to_run_on(load_files, table):
    loaded = load_files({"log.csv": table})

    assert (loaded.full_ah, loaded.files["log.csv"]["rows_loaded"]) == (TRUTH, len(LOG))


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
@pytest.mark.parametrize("start", ["2024-03-30 21:30", "2024-10-26 21:30"])
def test_a_clock_change_alters_no_capacity(load_files, start, zone):
    log = run(fading(4), start)
    local = log.clock.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin").dt.tz_localize(None)
    loaded = load_files({"log.csv": clocked(log.assign(clock=local))}, timezone=zone)

    assert loaded.full_ah == TRUTH
    last_end = loaded.cycles[-1]["end_time"].replace(tzinfo=None)
    assert last_end == (local if zone == "UTC" else log.clock)[log.state == "D"].iloc[-1]


def test_a_cycle_has_its_energy_resistance_and_curve(load_files):
    loaded = load_files({"log.csv": plain(run(fading(2), interval_s=10)).assign(**{"Temperature (K)": 298.15})})
    cycle, curve = loaded.cycles[1], loaded.curves[1]

    mean_v = np.interp(np.linspace(0, 1, 1001), cycler.STATE_OF_CHARGE, cycler.OPEN_CIRCUIT_V).mean() - 0.04
    assert cycle["discharge_energy_wh"] == pytest.approx(1.98 * mean_v, rel=0.001)
    assert [cycle[name] for name in ("coulombic_efficiency", "temperature_c")] == pytest.approx([1, 25], rel=0.001)
    assert (curve["voltage_high_v"], curve["voltage_low_v"]) == (4.15, 3.0)
    grid_v = np.linspace(4.15, 3.0, 50)[:40]
    expected_ah = 1.98 * (1 - np.interp(grid_v + 0.04, cycler.OPEN_CIRCUIT_V, cycler.STATE_OF_CHARGE))
    assert curve["capacity_ah"][:40] == pytest.approx(expected_ah, abs=0.012)


@pytest.mark.parametrize("held_share", [0, 0.2, 0.5])
def test_the_share_of_a_charge_that_is_put_in_at_constant_voltage(load_files, held_share):
    log = LOG.copy()
    for _, charge in log[log.state == "C"].groupby("cycle"):
        progress = np.linspace(0, 1, len(charge))
        log.loc[charge.index, "voltage"] = np.minimum(3.2 + progress / (1 - held_share), 4.2)

    shares = [cycle["constant_voltage_share"] for cycle in load_files({"log.csv": plain(log)}).cycles]

    assert shares == pytest.approx([held_share] * 4, abs=0.04)
