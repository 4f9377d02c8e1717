"""The table of discharge curves that a caller hands over."""

import numpy as np
import pandas as pd
import pytest

import fadecast
from fadecast.jobs.api.keywords import settings_from
from fadecast.jobs.api.log_input import read_input_tables

CYCLES = pd.DataFrame({"cell_id": 7, "cycle": [1, 2, 3], "discharge_capacity_ah": [2.0, 1.9, 1.8]})


def curves(points=50, high_v=4.2, **changes):
    """A cell whose charge comes out evenly between 4.2 and 3 V."""
    share = np.clip((4.2 - np.linspace(high_v, 3.0, points)) / 1.2, 0, 1)
    given = [ah * share for ah in CYCLES.discharge_capacity_ah]
    table = CYCLES[["cell_id", "cycle"]].assign(voltage_high_v=high_v, voltage_low_v=3.0, capacity_ah=given)
    return table.assign(**changes)


def read(table):
    return read_input_tables(CYCLES, None, settings_from({}), curves=table)


@pytest.mark.parametrize(
    "table",
    [
        curves(),
        curves(points=1000),
        curves().iloc[::-1].set_index(["cell_id", "cycle"]),
        curves(capacity_ah=lambda rows: -rows.capacity_ah),
        pd.concat([curves().iloc[:1], curves(points=141, high_v=4.4).iloc[1:]]),
    ],
    ids=["as stored", "finer", "indexed and reversed", "negative", "two grids"],
)
def test_curves_in_any_form_are_stored_alike(table):
    stored = read(table).discharge_curves.to_pandas()

    assert stored.cell_id.tolist() == ["7"] * 3
    assert np.stack(stored.capacity_ah) == pytest.approx(np.stack(curves().capacity_ah), abs=1e-5)


def test_curves_without_a_cycle_are_counted_in_a_finding():
    findings = read(curves(cycle=[2, 3, 4])).findings.to_pandas().set_index("code")

    assert findings.rows["curves_without_cycle"] == 1


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (curves().drop(columns="voltage_low_v"), "no column `voltage_low_v`"),
        (curves(cell_id="8"), "No row of `curves`"),
        (curves(capacity_ah=1.0), "list of numbers"),
        (curves(capacity_ah="[0, 1]"), "list of numbers"),
        (curves(cycle=1), "cycle 1 of 7 twice"),
        (curves(voltage_high_v=2.0), "above its `voltage_low_v`"),
        (curves(capacity_ah=lambda rows: [curve[::-1] for curve in rows.capacity_ah]), "falls along each curve"),
    ],
)
def test_unusable_curves_are_refused_with_the_cause(table, cause):
    with pytest.raises(fadecast.FadecastError, match=cause):
        read(table)
