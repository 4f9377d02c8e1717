"""Following the advice of a refusal makes the file load rightly."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest

from fadecast.schemas.tables.ingest import QUALITY_FINDINGS
from tests.cycler import arbin, fading, plain, run
from tests.jobs.ingest.lab import IngestHome

CYCLES = fading(3)
TRUTH = [cycle.capacity_ah for cycle in CYCLES]
LOG = run(CYCLES)
CAPACITIES = np.array([2.0, 1.99, 1.97, 1.96, 1.94])


def renamed(names, log=LOG):
    return plain(log).rename(columns=names)


def offered_mappings(refusal):
    return [tomllib.loads(line)["columns"] for line in re.findall(r"`(columns = \{.*?\})`", refusal)]


@pytest.mark.parametrize(
    "log",
    [
        renamed({"Current (A)": "I_dut (mA)"}, LOG.assign(current=LOG.current * 1000)),
        renamed({"Current (A)": "Ch2"}),
        renamed({"Voltage (V)": "U_dut"}, LOG.assign(voltage=LOG.voltage * 1000)).assign(Pressure=1.013),
        renamed({"Time (s)": "Laufzeit [h]"}, LOG.assign(time=LOG.time / 3600)),
        renamed({"Time (s)": 'Run "A" (s)', "Voltage (V)": "Ch1 (V)", "Current (A)": "Ch2 (A)"}),
        renamed({"Time (s)": "Time"}),
    ],
    ids=["unit", "values alone", "millivolts", "hours", "no known name", "no unit of time"],
)
def test_the_first_mapping_that_is_offered_loads_a_log(load_files, log):
    refusal = load_files({"a.csv": log}).refusal

    loaded = load_files({"a.csv": log}, columns=offered_mappings(refusal)[0])

    assert loaded.full_ah == pytest.approx(TRUTH, rel=0.003)


def test_each_unit_that_is_offered_gives_the_capacity_that_is_named_beside_it(load_files):
    log = renamed({"Time (s)": "Time", "Current (A)": "Current"}, LOG.assign(current=LOG.current * 1000 / 4))
    refusal = load_files({"a.csv": log}).refusal
    capacities = [float(ah) for ah in re.findall(r"holds (\S+) Ah", refusal)]

    assert len(capacities) > 1
    for mapping, capacity in zip(offered_mappings(refusal), capacities, strict=True):
        assert load_files({"a.csv": log}, columns=mapping).full_ah[0] == pytest.approx(capacity, rel=0.01)


@pytest.mark.parametrize(
    ("columns", "days"),
    [
        ({"Loop": [1, 2, 3, 4, 5], "Discharge capacity (Ah)": CAPACITIES}, None),
        ({"Cycle": [1, 2, 3, 4, 5], "Capacity": CAPACITIES}, None),
        ({"Cycle": [1, 2, 3, 4, 5], "Q_meas": CAPACITIES}, None),
        ({"Weeks in the oven": [0, 4, 8, 12, 16], "Discharge capacity (Ah)": CAPACITIES}, 112),
        ({"Oven (d)": [0, 30, 60, 90, 120], "Discharge capacity (Ah)": CAPACITIES}, 120),
    ],
)
def test_the_first_mapping_that_is_offered_loads_a_table(load_files, columns, days):
    refusal = load_files({"a.csv": pd.DataFrame(columns)}).refusal

    loaded = load_files({"a.csv": pd.DataFrame(columns)}, columns=offered_mappings(refusal)[0])

    assert (loaded.full_ah, loaded.column("elapsed_days")[-1]) == (pytest.approx(CAPACITIES), days)


def test_no_mapping_is_offered_for_a_column_that_is_not_there(load_files):
    log = plain(LOG).drop(columns="Voltage (V)").assign(**{"Cycle": LOG.cycle, "Capacity (Ah)": LOG.charged})

    refusal = load_files({"a.csv": log}).refusal

    assert "no voltage column, only `Time (s)`, `Current (A)`" in refusal
    assert offered_mappings(refusal) == []


def test_a_notice_that_every_export_gives_is_said_once(tmp_path):
    lab = IngestHome(tmp_path)
    lab.night({"b.csv": arbin(LOG), "c.csv": arbin(LOG[:90])})
    lab.night({"a.csv": arbin(LOG[:80]), "d.csv": arbin(LOG[:70])})

    assert [row["path"] for row in lab.lake.rows(QUALITY_FINDINGS) if "Data_Point" in row["detail"]] == ["a.csv"]
