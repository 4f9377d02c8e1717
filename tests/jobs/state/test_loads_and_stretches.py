from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from fadecast.infra.storage import Location
from fadecast.jobs.state.anomaly_records import group_by_cause, merge_repeats
from fadecast.jobs.state.loads import read_loads
from fadecast.jobs.state.stretches import MAX_STRETCH_ROWS, LogSource, cut_into_stretches
from fadecast.jobs.state.train import train_settings
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings

HEADER = "cell_id,seconds_ahead,current_ampere\n"
CELL = {"cell_id": "a", "nominal_capacity_ah": 2, "nominal_basis": "declared", "chemistry": None, "temperature_c": None}


def read(tmp_path, text):
    (tmp_path / "loads.csv").write_text(text)
    return read_loads(Location(str(tmp_path / "loads.csv")), {"cell-1", "cell-2"})


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "cell-1,60,-1.5\ncell-2,5,0\ncell-1,120,2\n",
        "\ufeffPlan for Monday\r\n\r\nCurrent Ampere;Cell_ID;note;Seconds ahead\r\n"
        "-1,5;cell-1;x;60\r\n;;;\r\n2; cell-1;;120\r\n",
    ],
)
def test_a_load_file_reads_alike_however_it_is_saved(tmp_path, text):
    np.testing.assert_equal(read(tmp_path, text)["cell-1"], ([60, 120], [-1.5, 2]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "cell-1,1,0\ncel-1,1,0", "line 3: the cell 'cel-1' is unknown.*Did you mean 'cell-1'"),
        ("cell_id,seconds_ahead\ncell-1,1", "no column current_ampere"),
        (HEADER + "cell-1,60,0\ncell-1,30,0", "line 3: time runs backwards"),
        (HEADER + "cell-1,60,nan", "current_ampere is 'nan'"),
        (HEADER + "cell-1,1e9,0", "up to 86,400"),
        (HEADER + "cell-1,60,-1,5", "more fields than the header"),
        (HEADER + 'cell-1,60,-1.5\ncell-1,"1,200",0', "'1,200', whose mark may separate thousands"),
        (HEADER.replace(",", ";") + "cell-1;60;-1,5\ncell-1;1.200;0", "'1.200', whose mark"),
        (HEADER, "no rows"),
        ("", "no column cell_id"),
    ],
)
def test_a_bad_load_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, text)


def source(number, path, end_s, rows=3, start_unix_s=None):
    return LogSource(number, number, path, rows_kept=rows, start_s=0, end_s=end_s, start_unix_s=start_unix_s)


@pytest.mark.parametrize(("clocks", "voltages"), [((None, None), [9, 9, 10, 10]), ((1000, 9000), [10, 10, 9, 9])])
def test_files_are_joined_by_their_clocks_or_else_by_name_and_charge_runs_on(clocks, voltages):
    (stretch,) = cut_into_stretches(
        CELL, [source(10, "run_10", 100, 2, clocks[0]), source(9, "run_9", 100, 2, clocks[1])]
    )
    log = stretch.assemble_log({n: np.array([[0, 1, 5, n, 20], [100, 1, 5.25, n, 20]], float) for n in (9, 10)})
    assert log.voltage_v.tolist() == voltages
    assert log.charge_ah.tolist() == [0, 0.25, 0.25, 0.5]


def test_a_long_file_is_cut_into_stretches_that_hold_each_sample_once():
    rows = 3 * MAX_STRETCH_ROWS + 1
    samples = {1: np.column_stack([np.arange(rows) / 10, *np.ones((4, rows))])}
    lengths = [
        len(stretch.assemble_log(samples))
        for stretch in cut_into_stretches(CELL, [source(1, "long", (rows - 1) / 10, rows)])
    ]
    assert sum(lengths) == rows
    assert max(lengths) <= MAX_STRETCH_ROWS


def episode(cell_id, hours, measure="temperature_celsius"):
    start = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hours)
    name = f"{cell_id}@{hours}"
    ids = {"anomaly_id": name, "finding_id": name, "cells_affected": 1, "duration_seconds": 600}
    return ids | {"cell_id": cell_id, "measure": measure, "start_time": start}


def test_a_fault_that_strikes_many_cells_at_once_is_one_finding():
    episodes = [episode("a", 0), episode("b", 0.5), episode("c", 1), episode("d", 9), episode("e", 0, "voltage_volt")]
    assert sorted(map(len, group_by_cause(episodes))) == [1, 1, 3]
    assert [row["finding_id"] for row in episodes] == ["a@0", "a@0", "a@0", "d@9", "e@0"]
    assert episodes[1]["likely_cause"] == "the chamber has failed"


def test_an_episode_that_carries_on_the_next_night_only_grows_longer():
    earlier = episode("a", 0)
    assert merge_repeats([episode("a", 1), episode("a", 30)], [earlier]) == [episode("a", 30)]
    assert earlier["duration_seconds"] == 4200


def test_the_state_model_shares_work_as_train_says_but_exchanges_at_its_own_pace():
    settings = Settings(home="/home", train={"workers": 3, "sync_steps": 99}, state={"sync_steps": 7})
    training = train_settings(settings, load_changes=0)

    assert (training.workers, training.sync_steps) == (3, 7)
