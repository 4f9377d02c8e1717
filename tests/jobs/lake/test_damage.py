import shutil

import pyarrow.parquet as pq
import pytest

from fadecast.jobs.cli.main import main
from fadecast.jobs.lake import Lake
from fadecast.schemas.tables.forecasts import FORECAST_HISTORY
from fadecast.schemas.tables.ingest import CELLS, CYCLES, FILES, MEASUREMENTS
from fadecast.schemas.tables.runs import RUNS
from fadecast.schemas.tables.sources import REPORTED_CYCLES, STEPS
from tests.cycler import bdf, fading, run, write
from tests.made_up_runs import store_run

TABLE = "cell_id,cycle,discharge_capacity_ah\n" + "".join(f"t,{n},{2 - n / 1000}\n" for n in range(1, 30))


def file_of(settings, table):
    lake = Lake.of(settings).snapshot()
    return settings.home / "lake" / table.name / lake.data_files(table)[0].path


def cut_short(file):
    file.write_bytes(file.read_bytes()[:-200])


def flip_a_bit(file):
    """In the last number of a column, so that the file still parses."""
    columns = pq.read_metadata(file).row_group(0)
    column = next(c for c in map(columns.column, range(columns.num_columns)) if c.path_in_schema == "soh_p50")
    content = bytearray(file.read_bytes())
    content[column.data_page_offset - 1] ^= 1
    file.write_bytes(content)
    assert pq.read_table(file)["soh_p50"][0].as_py() != 0.9


@pytest.fixture
def no_spark(monkeypatch):
    monkeypatch.setenv("JAVA_HOME", "/nonexistent")


@pytest.mark.parametrize("harm", [cut_short, flip_a_bit, lambda file: file.unlink()], ids=["cut", "flipped", "gone"])
def test_every_reader_names_the_file_and_a_copy_from_a_backup_mends_it(settings, fadecast, tmp_path, no_spark, harm):
    store_run(settings, 1)
    file = file_of(settings, FORECAST_HISTORY)
    shutil.copy(file, tmp_path / "backup")
    harm(file)

    for command in (
        ["doctor"],
        ["job", "publish"],
        ["job", "maintain"],
        ["query", "select avg(soh_p50) from forecast_history"],
        ["dump", "forecast_history", "--out", tmp_path],
    ):
        code, *said = fadecast(*command)
        assert (code, str(file) in "".join(said), "fadecast repair" in "".join(said)) == (1, True, True), command
    shutil.copy(tmp_path / "backup", file)
    assert fadecast("job", "maintain")[0] == 0


@pytest.fixture(scope="module")
def loaded_twice(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loaded")
    for number, files in enumerate(
        ({"a/log.csv": bdf(run(fading())), "table.csv": TABLE}, {"b/log.csv": bdf(run(fading(5)))})
    ):
        write(folder / "inbox", files)
        words = ["job", "ingest", f"--run-id=load-{number}", f"--inbox={folder}/inbox", f"--home={folder}/home"]
        assert main(words) == 0
    return folder


@pytest.fixture
def inbox(loaded_twice, tmp_path):
    shutil.copytree(loaded_twice, tmp_path, dirs_exist_ok=True)
    return tmp_path / "inbox"


def loaded(settings):
    lake = Lake.of(settings).snapshot()
    return [sorted(map(repr, lake.rows(table))) for table in (CELLS, CYCLES, MEASUREMENTS)]


@pytest.mark.parametrize(
    "table", [CYCLES, CELLS, STEPS, MEASUREMENTS, REPORTED_CYCLES, FILES, RUNS], ids=lambda t: t.name
)
def test_repair_brings_back_all_that_the_lake_or_the_inbox_still_has(settings, fadecast, inbox, table):
    before = loaded(settings)
    cut_short(file_of(settings, table))
    code, _, said = fadecast("repair", inbox)

    assert code == 0, said
    assert loaded(settings) == before


def test_repair_keeps_the_cycles_of_a_log_that_has_left_the_inbox_and_names_it(settings, fadecast, inbox):
    cycles = loaded(settings)[1]
    (inbox / "a/log.csv").unlink()
    cut_short(file_of(settings, MEASUREMENTS))

    assert "no longer has them, such as a/log.csv" in fadecast("repair", inbox)[2]
    assert loaded(settings)[1] == cycles


def test_repair_says_how_much_history_is_lost(settings, fadecast, inbox):
    store_run(settings, 1)
    cut_short(file_of(settings, FORECAST_HISTORY))

    assert "`forecast_history` has lost 80 rows." in fadecast("repair", inbox)[2]
    assert fadecast("job", "publish")[0] == 0
