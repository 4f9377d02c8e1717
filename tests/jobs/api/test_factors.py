"""The lab's own columns of `cells.csv`, from the sheet to the answers."""

import json
from datetime import date

import pandas as pd
import pytest

import fadecast as api
from fadecast.jobs.lake.declared import cells_as_declared_on
from fadecast.schemas.tables.ingest import CELLS, QUALITY_FINDINGS
from tests.jobs.api.test_life_in_use import cell
from tests.jobs.ingest.lab import IngestHome

LIVES = {"none": 300, "VC": 450}
FACTORS = ["additive", "pressure_kpa"]


def factor_lab():
    """Life doubles from the lowest pressure to the highest, and the additive adds half."""
    points = [(additive, kpa) for additive in LIVES for kpa in (50, 100, 200)] * 2
    cells = pd.DataFrame(points, columns=["Additive", "Pressure (kPa)"]).rename(index="c{}".format)
    lives = cells["Additive"].map(LIVES) * (cells["Pressure (kPa)"] / 50) ** 0.5
    cycles = pd.concat(cell(name, life) for name, life in lives.items())
    return cycles, cells.assign(cell_id=cells.index, nominal_capacity_ah=1.0, operator="Kim").reset_index(drop=True)


@pytest.fixture(scope="module")
def answer():
    return api.forecast(*factor_lab(), factors=FACTORS)


def test_names_group_cells_and_numbers_are_conditions(answer):
    (pair,) = answer.group_comparisons.itertuples()
    (effect,) = answer.effects.itertuples()
    told = answer.life_at({"additive": "VC", "pressure_kpa": 150})

    assert (pair.group_by, pair.group_a, pair.group_b, pair.adjusted_for) == ("additive", "VC", "none", "pressure_kpa")
    assert pair.life_ratio_p50 == pytest.approx(1.5, rel=0.03)
    assert (effect.condition, effect.life_ratio_p50) == ("pressure_kpa", pytest.approx(2, rel=0.1))
    assert told.life_p50[0] == pytest.approx(450 * 3**0.5, rel=0.05)


def test_only_a_column_that_is_no_factor_is_unused_and_the_finding_says_how_to_make_it_one(answer):
    (detail,) = answer.findings.query("code == 'columns_unused'").detail
    assert detail.endswith("name it in the setting `factors`): `operator`.")


def test_the_next_tests_vary_a_labs_own_condition(answer):
    plan = answer.next_tests({"additive": "VC", "pressure_kpa": 400}, 4, 5000, allowed={"pressure_kpa": (50, 400)})
    assert json.loads(plan.factors[0]) == {"pressure_kpa": 400}


def test_a_factor_that_no_cell_declares_is_refused():
    with pytest.raises(api.FadecastError, match="`supplier`, which no cell declares"):
        api.forecast(*factor_lab(), factors="supplier")


def test_decimal_commas_and_gaps_leave_a_column_one_of_numbers(tmp_path):
    cycles = pd.concat(cell(name, life) for name, life in zip("abc", (600, 300, 400), strict=True))
    cycles.to_csv(tmp_path / "cycles.csv", index=False)
    (tmp_path / "cells.csv").write_text("cell_id;nominal_capacity_ah;upper_v\na;1;4,1\nb;1;4,25\nc;1;n/a\n")
    (effect,) = api.forecast(tmp_path, factors=["upper_v"]).effects.itertuples()
    assert (effect.lowest, effect.highest) == (4.1, 4.25)


def test_no_column_of_the_labs_own_changes_how_the_standard_ones_are_read(tmp_path):
    cell("a", 300).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "cells.csv").write_text('cell_id,nominal_capacity_ah,price,slots\na,1.100,"1,250","3,5"\n')
    assert api.read(tmp_path).cells.nominal_capacity_ah[0] == 1.1


def test_a_night_stores_the_labs_columns_and_keeps_them_through_a_narrower_sheet(tmp_path):
    lab = IngestHome(tmp_path)
    sheet = "cell_id,supplier,pressure_kpa,notes\na,Acme,50,dented\n"
    lab.night({"cells.csv": sheet, "a.csv": "cycle,discharge_capacity_ah\n1,1.9\n2,1.89\n"}, day=1)
    lab.night({"cells.csv": "cell_id,supplier,pressure_kpa\na,Bolt,none\n"}, day=5)

    assert json.loads(*lab.column(CELLS, "extras")) == {"supplier": "Bolt", "notes": "dented"}
    assert json.loads(cells_as_declared_on(lab.lake, date(2026, 1, 4))["extras"][0].as_py())["pressure_kpa"] == 50
    assert "warning" not in lab.column(QUALITY_FINDINGS, "severity")
