"""`fadecast repair`, on a lab with raw logs that overlap, a zip, a rolling export and a cell sheet that has changed."""

import errno
import itertools
import math
import shutil
import signal
import subprocess
import sys
from collections import Counter
from datetime import date

import pyarrow.compute as pc
import pytest

from fadecast.infra.storage import Location
from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.claim import Claim
from fadecast.jobs.lake.delta import DeltaLog
from fadecast.jobs.lake.held import CELL_HELD_BACK
from fadecast.jobs.runner.run import manual_run
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.tables.forecasts import CELL_STATUS, EOL_BY_MONTH, FORECAST, FORECAST_HISTORY
from fadecast.schemas.tables.incremental_capacity import INCREMENTAL_CAPACITY
from fadecast.schemas.tables.ingest import CELLS, CYCLES, DISCHARGE_CURVES, FILES, MEASUREMENTS, QUARANTINE
from fadecast.schemas.tables.runs import RUNS
from fadecast.schemas.tables.sources import DECLARED_CELLS, REPORTED_CYCLES, SET_ASIDE, SOURCES, STEPS
from tests.cycler import bdf, fading, run, write, zipped
from tests.jobs.ingest.lab import IngestHome
from tests.made_up_runs import store_run
from tests.recipes import ROOT

READINGS = (MEASUREMENTS, SET_ASIDE, STEPS, REPORTED_CYCLES, QUARANTINE, DECLARED_CELLS)
BUILT = (CELLS, CYCLES, DISCHARGE_CURVES, INCREMENTAL_CAPACITY)
LOG = bdf(run(fading(6)))
THIRD = len(LOG) // 3


def cycle_table(first, last, bad_row=""):
    rows = "".join(f"{n},{2 - n / 1000}\n" for n in range(first, last + 1))
    return f"cycle,discharge_capacity_ah\n{rows}{bad_row}"


@pytest.fixture(scope="module")
def three_loads(tmp_path_factory):
    lab = IngestHome(tmp_path_factory.mktemp("three-loads"))
    archive = zipped({"zipped/log.csv": bdf(run(fading(3), seed=1)).to_csv(index=False)})
    sheet = "cell_id,nominal_capacity_ah,lot\n"
    lab.night({"raw/1.csv": LOG[: 2 * THIRD], "rolling.csv": cycle_table(1, 20), "cells.csv": sheet + "raw,2,x\n"})
    lab.night({"raw/2.csv": LOG[THIRD:], "rolling.csv": cycle_table(21, 40), "cells.csv": sheet + "rolling,2,y\n"})
    lab.night({"old.zip": archive, "rolling.csv": cycle_table(41, 60), "table.csv": cycle_table(1, 30, "31,-\n32,x\n")})
    return lab.home.parent


@pytest.fixture
def lab(three_loads, tmp_path):
    shutil.copytree(three_loads, tmp_path, dirs_exist_ok=True)
    return IngestHome(tmp_path)


def damage(lab, *tables):
    """Cuts short every file that the tables have now."""
    lake = lab.lake
    for table in tables:
        assert lake.data_files(table)
        for file in lake.data_files(table):
            path = lab.home / "lake" / table.name / file.path
            path.write_bytes(path.read_bytes()[:-200])


def delete_unused_files(lab):
    """As maintenance does in the end, which leaves the inbox as the only copy."""
    lake = lab.lake
    for table in ALL_TABLES:
        used = {lab.home / "lake" / table.name / file.path for file in lake.data_files(table)}
        for path in set((lab.home / "lake" / table.name).glob("attempt-*/*")) - used:
            path.unlink()


def rows_of(lab, tables=(*READINGS, *BUILT)):
    lake = lab.lake
    return {table.name: Counter(map(repr, lake.rows(table))) for table in tables}


def files_whose_counts_do_not_add_up(lab):
    """`validate` would fail a batch with such a file."""
    parts = ("rows_loaded", "rows_quarantined", "rows_duplicate", "rows_empty")
    return [row for row in lab.lake.rows(FILES) if (row["rows_read"] or 0) != sum(row[name] or 0 for name in parts)]


def lake_files(lab):
    return {path: path.read_bytes() for path in (lab.home / "lake").rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "tables",
    [*([table] for table in (*READINGS, CELLS, CYCLES, FILES, SOURCES, RUNS)), [*READINGS, *BUILT, RUNS]],
    ids=lambda tables: tables[0].name if len(tables) == 1 else "nearly all",
)
def test_every_row_comes_back_and_the_next_load_goes_on_from_them(lab, fadecast, tables):
    before = rows_of(lab)
    damage(lab, *tables)

    code, _, said = fadecast("repair", lab.inbox)

    assert (code, "nothing was lost" in said) == (0, True), said
    assert rows_of(lab) == before
    lab.night({"rolling.csv": cycle_table(61, 80)})
    assert Counter(lab.column(CYCLES, "cell_id")) == {"raw": 6, "zipped": 3, "rolling": 80, "table": 30}
    assert {row["status"] for row in lab.lake.rows(FILES)} == {"loaded"}


@pytest.mark.parametrize("table", [DECLARED_CELLS, SOURCES, FILES, STEPS, RUNS], ids=lambda table: table.name)
def test_without_earlier_versions_the_rest_of_the_lake_keeps_every_cycle_and_label(lab, fadecast, table):
    before = rows_of(lab, BUILT)
    delete_unused_files(lab)
    damage(lab, table)

    assert fadecast("repair", lab.inbox, "--accept-loss")[0] == 0
    assert files_whose_counts_do_not_add_up(lab) == []
    lab.night({}, INGEST__DATE_ORDER="day_first")  # A new setting reads every file and builds every cell again.

    assert rows_of(lab, BUILT) == before


def test_what_the_inbox_has_gained_waits_for_a_load_and_its_audit(lab, fadecast):
    before = rows_of(lab)
    delete_unused_files(lab)
    write(lab.inbox, {"raw/1.csv": LOG, "cells.csv": "cell_id,nominal_capacity_ah,lot\nrolling,3,z\n"})
    damage(lab, MEASUREMENTS, DECLARED_CELLS)

    assert fadecast("repair", lab.inbox)[0] == 0

    assert rows_of(lab, (MEASUREMENTS, *BUILT)).items() <= before.items()
    lab.night({})
    assert lab.column(CELLS, "lot") == ["x", "z", None, None]


OTHER_DATA = {
    "a later test": (MEASUREMENTS, LOG[:THIRD], LOG.assign(unix_time_second=LOG.unix_time_second + 86400 * 30)),
    "other voltages": (MEASUREMENTS, LOG[:THIRD], LOG.assign(voltage_volt=LOG.voltage_volt + 0.01)),
    "other currents": (MEASUREMENTS, LOG[:THIRD], LOG.assign(current_ampere=LOG.current_ampere * 0.9)),
    "other capacities": (REPORTED_CYCLES, cycle_table(1, 20), cycle_table(1, 30).replace(",1.9", ",1.8")),
    "other bad rows": (QUARANTINE, cycle_table(1, 20, "21,-5e9\n"), cycle_table(1, 30, "31,-7e9\n")),
}


@pytest.mark.parametrize(("table", "loaded", "saved_over_it"), OTHER_DATA.values(), ids=OTHER_DATA)
def test_other_data_under_a_files_name_is_not_taken_for_its_lost_rows(fadecast, tmp_path, table, loaded, saved_over_it):
    lab = IngestHome(tmp_path)
    lab.night({"a/log.csv": loaded})
    write(lab.inbox, {"a/log.csv": saved_over_it})
    damage(lab, table)
    damaged = lake_files(lab)

    code, _, said = fadecast("repair", lab.inbox)

    assert (code, "This cannot be rebuilt" in said, "a/log.csv" in said) == (1, True, True)
    assert lake_files(lab) == damaged


def test_a_table_that_has_only_gained_rows_gives_the_lost_ones_back(fadecast, tmp_path):
    lab = IngestHome(tmp_path)
    lab.night({"a.csv": cycle_table(1, 20)})
    before = rows_of(lab)
    write(lab.inbox, {"a.csv": cycle_table(1, 30)})
    damage(lab, REPORTED_CYCLES)

    assert (fadecast("repair", lab.inbox)[0], rows_of(lab)) == (0, before)


def test_with_the_inbox_unmounted_it_names_what_it_cannot_rebuild_and_changes_nothing(lab, fadecast, tmp_path):
    before = rows_of(lab)
    damage(lab, REPORTED_CYCLES)
    damaged = lake_files(lab)
    (tmp_path / "unmounted").mkdir()

    code, _, said = fadecast("repair", tmp_path / "unmounted")

    assert (code, "table.csv, cell table (30 rows)" in said, "--accept-loss" in said) == (1, True, True)
    assert lake_files(lab) == damaged
    assert fadecast("repair", lab.inbox)[0] == 0
    assert rows_of(lab) == before


@pytest.mark.parametrize("table", [REPORTED_CYCLES, MEASUREMENTS], ids=lambda table: table.name)
def test_an_accepted_loss_of_readings_keeps_their_cycles_through_later_loads(lab, fadecast, table):
    delete_unused_files(lab)
    damage(lab, table)
    shutil.rmtree(lab.inbox)
    lab.inbox.mkdir()

    code, _, said = fadecast("repair", lab.inbox, "--accept-loss")
    lab.night({"rolling.csv": cycle_table(61, 80), "raw/whole.csv": LOG})

    assert (code, "Their cycles stay" in said, "nothing was lost" in said) == (0, True, False)
    assert files_whose_counts_do_not_add_up(lab) == []
    assert Counter(lab.column(CYCLES, "cell_id")) == {"raw": 6, "zipped": 3, "rolling": 80, "table": 30}


def test_a_held_back_cell_gets_its_earlier_cycles_and_not_those_it_is_held_for(lab, fadecast, settings):
    before = rows_of(lab, [CYCLES])
    kept = lab.lake.read(CYCLES)
    lab.night({"rolling.csv": cycle_table(61, 80)})
    for _ in range(2):  # Each night that holds a cell writes its cycles again.
        with manual_run(settings, "hold") as lake:
            lake.replace(CYCLES, kept)
            finding = {"code": CELL_HELD_BACK, "severity": "error", "cell_id": "rolling", "detail": "Held."}
            lake.replace_findings(pc.field("code") == CELL_HELD_BACK, [finding])
    damage(lab, CYCLES)

    assert fadecast("repair", lab.inbox)[0] == 0
    assert rows_of(lab, [CYCLES]) == before


@pytest.mark.parametrize("table", [FORECAST, CELL_STATUS, FORECAST_HISTORY], ids=lambda table: table.name)
def test_forecasts_and_their_history_restore_each_other(lab, fadecast, settings, table):
    for day in (1, 2):
        store_run(settings, day)
    before = rows_of(lab, [table])
    damage(lab, table)

    assert fadecast("repair", lab.inbox)[0] == 0
    assert rows_of(lab, [table]) == before


def test_results_that_have_no_copy_are_named_with_their_runs(lab, fadecast, settings):
    for day in (1, 2):
        store_run(settings, day)
    delete_unused_files(lab)
    damage(lab, FORECAST_HISTORY, EOL_BY_MONTH)

    code, _, said = fadecast("repair", lab.inbox)

    assert code == 1
    assert "`forecast_history` loses 80 rows of the runs 'night-1'." in said
    assert "`eol_by_month` loses 2 rows, until the next forecast" in said
    assert (fadecast("repair", lab.inbox, "--accept-loss")[0], fadecast("job", "publish")[0]) == (0, 0)


def test_files_that_gave_no_rows_get_their_record_back_and_a_grown_log_stays_current(lab, fadecast):
    lab.night({"door.csv": "opened,closed\n08:00,09:00\n", "grows/log.csv": LOG[:THIRD]})
    statuses = lab.column(FILES, "status")
    write(lab.inbox, {"grows/log.csv": LOG})
    for table in (SOURCES, FILES):
        delete_unused_files(lab)
        damage(lab, table)
        assert fadecast("repair", lab.inbox)[0] == 0

    assert lab.column(FILES, "status") == statuses
    assert files_whose_counts_do_not_add_up(lab) == []
    lab.night({})
    assert [row["rows_loaded"] for row in lab.lake.rows(FILES) if row["path"] == "grows/log.csv"] == [len(LOG)]


def test_a_change_in_the_damaged_commit_of_runs_is_kept(lab, fadecast):
    lab.forget(cells=["table"])
    before = rows_of(lab)
    damage(lab, RUNS)

    assert fadecast("repair", lab.inbox)[0] == 0
    assert rows_of(lab) == before


def test_a_sound_lake_is_left_alone_and_a_busy_one_is_not_repaired(lab, fadecast, settings):
    before = lake_files(lab)
    assert (fadecast("repair", lab.inbox)[0], lake_files(lab)) == (0, before)

    Lake.of(settings).begin("tonight", date(2026, 1, 1))
    assert fadecast("repair", lab.inbox)[0] == 75


class Killed(BaseException):
    """Stands for SIGKILL: from the write at which it is raised, no later one happens."""


def fail_from_write(patch, first_failing, error):
    """Makes that write fail, and after a kill every later one. A data file that fails is left half written."""
    last_failing = math.inf if isinstance(error, Killed) else first_failing
    numbers, open_file, write_commit = itertools.count(), Location.open, DeltaLog._write_commit

    def failing_open(location, mode="rb"):
        if mode == "wb" and first_failing <= (number := next(numbers)) <= last_failing:
            if number == first_failing:
                with open_file(location, mode) as stream:
                    stream.write(b"PAR1 and no more")
            raise error
        return open_file(location, mode)

    def failing_commit(*arguments):
        if first_failing <= next(numbers) <= last_failing:
            raise error
        write_commit(*arguments)

    patch.setattr(Location, "open", failing_open)
    patch.setattr(DeltaLog, "_write_commit", failing_commit)


@pytest.mark.parametrize("error", [Killed(), OSError(errno.ENOSPC, "No space left on device")], ids=["kill", "full"])
def test_a_kill_or_a_full_disk_at_any_write_loses_nothing(fadecast, monkeypatch, tmp_path, error):
    lab = IngestHome(tmp_path)
    lab.night({"raw/log.csv": bdf(run(fading(1))), "rolling.csv": cycle_table(1, 5)})
    lab.night({"rolling.csv": cycle_table(6, 10)})
    before = rows_of(lab)
    damage(lab, MEASUREMENTS, REPORTED_CYCLES, RUNS)
    damaged_files, damaged_home = lake_files(lab), shutil.copytree(lab.home, tmp_path / "damaged")
    monkeypatch.setattr(Claim, "is_void", True)  # The process that was killed is really this one.
    repaired_from = []

    for write_number in itertools.count():
        with monkeypatch.context() as patch:
            fail_from_write(patch, write_number, error)
            try:
                code, _, said = fadecast("repair", lab.inbox)
            except Killed:
                code, said = 1, "Free some space"
        if code == 0:
            break
        assert "Free some space" in said
        assert lake_files(lab).items() >= damaged_files.items(), write_number
        # Files that no commit names are invisible, so one repair serves for all writes between two commits.
        if (commits := set(lab.home.glob("lake/*/_delta_log/*.json"))) not in repaired_from:
            repaired_from.append(commits)
            assert fadecast("repair", lab.inbox)[0] == 0, write_number
            assert rows_of(lab) == before, write_number
        shutil.rmtree(lab.home)
        shutil.copytree(damaged_home, lab.home)

    assert write_number > 15
    assert rows_of(lab) == before


def test_after_a_real_kill_between_its_commits_repair_load_and_maintain_all_work(lab, fadecast):
    before = rows_of(lab)
    damage(lab, MEASUREMENTS, REPORTED_CYCLES, CYCLES)
    killed_in_third_commit = [sys.executable, "-m", "benchmarks.faults_killer", "2", "0.002"]

    killed = subprocess.run([*killed_in_third_commit, "repair", lab.inbox, "--home", lab.home], cwd=ROOT)

    assert killed.returncode == -signal.SIGKILL
    commands = (["repair", lab.inbox], ["load", lab.inbox], ["job", "maintain"])
    assert [fadecast(*words)[0] for words in commands] == [0, 0, 0]
    assert rows_of(lab) == before
