import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fadecast as api
from fadecast.schemas.tables.decisions import GROUP_COMPARISONS, GROUP_LIFE
from fadecast.schemas.tables.forecasts import CELL_STATUS, FORECAST
from tests.lstm.fade.cells import fading

LAKE_ONLY = {"run_id", "model_version", "eol_change_cycles", "change_cause"}
SOH = ["cycle", "soh_p10", "soh_p50", "soh_p90"]


def lab(lives=(400, 440, 700, 760), until=200, every=2):
    histories = [fading(f"c{life}", life, every=every).until(until) for life in lives]
    cycles = pd.concat(
        pd.DataFrame({"cell_id": h.cell_id, "cycle": h.cycle, "discharge_capacity_ah": 2 * h.soh}) for h in histories
    )
    cells = pd.DataFrame({"cell_id": [h.cell_id for h in histories], "nominal_capacity_ah": 2.0})
    return cycles.reset_index(drop=True), cells.assign(protocol=["fast" if life < 600 else "slow" for life in lives])


def curves(answer, names=None):
    table = answer.forecast.assign(cell_id=answer.forecast.cell_id.replace(names or {}))
    return table.sort_values(["cell_id", "cycle"])[SOH].to_numpy()


def test_the_answer_has_the_tables_columns_and_tells_the_protocols_apart():
    answer = api.forecast(*lab())

    for table in (FORECAST, CELL_STATUS, GROUP_LIFE, GROUP_COMPARISONS):
        assert list(getattr(answer, table.name)) == [name for name in table.schema.names if name not in LAKE_ONLY]
    assert answer.cell_status.filter(like="rul_cycles").notna().all(axis=None)
    assert answer.group_comparisons.probability_a_outlasts_b.item() < 0.2
    assert "rul_cycles_p50" in repr(answer)


@settings(max_examples=8)
@given(st.floats(0.05, 5), st.permutations(range(4)), st.floats(0.5, 0.85), st.integers(0, 99))
def test_scale_names_order_and_threshold_leave_the_curves_alone(scale, order, threshold, seed):
    """Up to 10 Ah. Above that, the prior expects a larger cell to last longer."""
    cycles, cells = lab()
    names = {cell_id: f"n{place}" for cell_id, place in zip(cells.cell_id, order, strict=True)}
    other_cycles, other_cells = (
        table.sample(frac=1, random_state=seed).assign(
            cell_id=lambda t: t.cell_id.map(names), **{ah: table[ah] * scale}
        )
        for table, ah in ((cycles, "discharge_capacity_ah"), (cells, "nominal_capacity_ah"))
    )
    other = api.forecast(other_cycles, other_cells, eol_threshold=threshold)

    back = {new: old for old, new in names.items()}
    np.testing.assert_allclose(curves(other, back), curves(api.forecast(cycles, cells)), atol=1e-5)


def test_a_folder_gives_what_its_dataframes_give_from_python_and_the_shell(fadecast, home, tmp_path):
    cycles, cells = lab()
    (folder := tmp_path / "logs").mkdir()
    cycles.to_csv(folder / "cycles.csv", index=False)
    cells.to_csv(folder / "cells.csv", index=False)
    code, shown, _ = fadecast("forecast", folder, "--out", tmp_path / "out")

    wanted = curves(api.forecast(cycles, cells))
    np.testing.assert_equal(curves(api.forecast(folder)), wanted)
    np.testing.assert_equal(curves(api.forecast(folder / "cycles.csv", cells)), wanted)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out" / "forecast.csv")[SOH], wanted)
    assert (code, "c440" in shown, home.exists()) == (0, True, False)
    assert "c440" in (tmp_path / "out" / "report.html").read_text()
    assert len(api.read(folder).cycles) == len(cycles)


def test_no_table_has_a_run_id():
    answer, logs = api.forecast(*lab(), target_cycles=300), api.read(lab()[0])

    for frame in (answer.qualification, answer.effects, answer.findings, logs.files, logs.findings):
        assert "run_id" not in frame


def test_out_writes_no_empty_file_and_leaves_none_from_an_earlier_call(fadecast, tmp_path):
    lab()[0].to_csv(tmp_path / "cycles.csv", index=False)
    out = tmp_path / "out"
    command = ["forecast", tmp_path / "cycles.csv", "--no-backtest", "--out", out]

    assert fadecast(*command, "--target", 300)[0] == 0
    assert (out / "qualification.csv").exists()
    assert fadecast(*command)[0] == 0

    written = {path.stem: pd.read_csv(path) for path in out.glob("*.csv")}
    assert written.keys() == {"cell_status", "findings", "forecast", "group_life"}
    assert not any(table.empty for table in written.values())
    assert list(written["cell_status"]) == list(api.forecast(tmp_path / "cycles.csv").cell_status)


def test_cells_in_storage_are_forecast_in_days():
    days = np.arange(0, 200, 28)
    cycles = pd.DataFrame({"cell_id": "shelf", "elapsed_days": days, "discharge_capacity_ah": 3 - 0.012 * days**0.5})
    answer = api.forecast(cycles, eol_threshold=0.9)
    (status,) = answer.cell_status.itertuples()

    assert (status.origin_days, np.isnan(status.rul_cycles_p50), answer.forecast.elapsed_days.min()) == (196, True, 196)
    assert status.rul_days_p10 < 625 - 196 < status.rul_days_p90
    assert answer.plot().get_xlabel() == "Days on test"
    with pytest.raises(api.FadecastError, match="No cell has a reading of energy"):
        answer.plot(measure="energy")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda table: table.drop(columns="discharge_capacity_ah"), "no column `discharge_capacity_ah`"),
        (lambda table: table.drop(columns="cycle"), "no column `cycle`"),
        (lambda table: table.drop(columns="cell_id"), "no column `cell_id`"),
        (lambda table: table.astype(object).replace({table.discharge_capacity_ah[7]: "n.a."}), "row 7 has 'n.a.'"),
        (lambda table: table.assign(discharge_capacity_ah=np.nan), "no value above zero"),
        (lambda table: table[:0], "is empty"),
        (lambda table: table.to_dict(), "is a dict"),
        (lambda table: "no/such/folder", "does not exist"),
    ],
)
def test_bad_input_raises_one_error_with_the_cause(spoil, cause):
    with pytest.raises(api.FadecastError, match=cause):
        api.forecast(spoil(lab()[0]))


def test_a_missing_file_of_cells_is_not_taken_for_missing_logs():
    with pytest.raises(api.FadecastError, match="Name a file with a row for each cell"):
        api.forecast(lab()[0], "no/such/cells.csv")


def test_a_wrong_setting_is_named():
    with pytest.raises(api.FadecastError, match="no setting `threshold`"):
        api.forecast(*lab(), threshold=0.7)


def test_query_reads_a_homes_tables(first_night):
    assert api.query("select count(*) as n from cell_status", home=first_night).n.item() == 18
    with pytest.raises(api.FadecastError, match="query failed"):
        api.query("from nowhere", home=first_night)


def test_the_example_runs_without_spark_or_tensorflow(tmp_path):
    example = Path(__file__).parents[3] / "examples" / "eight_cells.py"
    script = (
        f"import runpy, sys; runpy.run_path({str(example)!r}); print({{'pyspark', 'tensorflow'}} & set(sys.modules))"
    )
    shown = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout

    assert ("probability_a_outlasts_b" in shown, shown.splitlines()[-1]) == (True, "set()")
    assert (tmp_path / "fade.png").exists()
