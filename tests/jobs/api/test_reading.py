"""`fadecast.read` on tables in memory, and on more samples than it holds."""

import tempfile
from datetime import timedelta

import pandas as pd
import polars as pl
import pytest

import fadecast
from fadecast.jobs.ingest import in_memory
from tests.cycler import bdf, fading, plain, run, write

LOG = run(fading(3))
TRUTH = pytest.approx([cycle.capacity_ah for cycle in fading(3)], rel=0.003)


def test_nothing_is_written_to_disk(tmp_path, monkeypatch):
    folder = write(tmp_path, {"a.csv": bdf(LOG)})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "not there"))

    assert list(fadecast.read(plain(LOG)).cycles.discharge_capacity_ah) == TRUTH
    assert len(fadecast.read(folder).measurements) == len(LOG)


def test_a_null_does_not_join_long_ids():
    ids = [123456789012345678, 123456789012345679]
    table = pl.DataFrame({"cell_id": [*ids, *ids, None], "cycle": [1, 1, 2, 2, 3], "discharge_capacity_ah": [2.0] * 5})

    assert list(fadecast.read(table).cells.cell_id) == [str(cell_id) for cell_id in ids]


@pytest.mark.parametrize("name", ["Time", "test_time_second", "Test time (h)"])
def test_a_log_timed_by_a_duration(name):
    log = plain(LOG).drop(columns="Time (s)").assign(**{name: pd.to_timedelta(LOG.time, unit="s")})

    assert list(fadecast.read(pl.from_pandas(log)).cycles.discharge_capacity_ah) == TRUTH


@pytest.mark.parametrize("name", ["elapsed_days", "elapsed", "Storage time", "weeks"])
def test_storage_timed_by_a_duration(name):
    table = pl.DataFrame(
        {name: [timedelta(days=days) for days in (0, 28, 56)], "discharge_capacity_ah": [2, 1.9, 1.8]}, strict=False
    )

    assert list(fadecast.read(table).cycles.elapsed_days) == [0, 28, 56]


def test_samples_that_are_not_held_are_read_again_unless_their_file_has_changed(tmp_path, monkeypatch):
    folder = write(tmp_path, {"a/1.csv": bdf(LOG[:150]), "a/2.csv": bdf(LOG[100:])})
    held = fadecast.read(folder)
    monkeypatch.setattr(in_memory, "MAX_BYTES_TO_HOLD", 0)
    read_again, changed = fadecast.read(folder), fadecast.read(folder)

    pd.testing.assert_frame_equal(read_again.measurements, held.measurements)
    assert len(held.measurements) == len(LOG)
    write(folder, {"a/1.csv": bdf(LOG[:140])})
    with pytest.raises(fadecast.FadecastError, match=r"1\.csv has changed"):
        _ = changed.measurements
