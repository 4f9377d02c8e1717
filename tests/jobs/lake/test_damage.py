import shutil

import pyarrow.parquet as pq
import pytest

from fadecast.jobs.lake import Lake
from fadecast.schemas.tables.forecasts import FORECAST_HISTORY
from tests.made_up_runs import store_run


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
