"""Files that grow, are very large, lose their history or change their name."""

import gzip
import os

import numpy as np
import pandas as pd
import pytest

from fadecast.infra.storage import Location
from fadecast.jobs.ingest import limits
from fadecast.jobs.ingest.reading import fetch_file, read_file, streams
from fadecast.schemas.errors import UsageError
from fadecast.schemas.tables import ingest, sources
from fadecast.schemas.tables.ingest import CELLS, CYCLES, FILES, QUALITY_FINDINGS
from tests.cycler import arbin, bdf, clocked, fading, load, maccor, plain, run, write, zipped
from tests.jobs.ingest.lab import IngestHome

LOG = run(fading(12), interval_s=30)
TRUTH = pytest.approx([cycle.capacity_ah for cycle in fading(12)], rel=0.001)
SPIKED = LOG.assign(voltage=LOG.voltage.mask(LOG.index % 700 == 40, 65535))
TEXT = bdf(LOG).to_csv(index=False)
EXPORTS = {
    "bdf": bdf(SPIKED).to_csv(index=False),
    "arbin": "Exported by the lab\n\n" + arbin(LOG).to_csv(index=False, lineterminator="\r\n"),
    "maccor": maccor(LOG).to_csv(index=False, sep="\t"),
    "clock": clocked(SPIKED).to_csv(index=False, sep=";", decimal=","),
    "reversed": plain(LOG.assign(current=-LOG.current)).to_csv(index=False),
}
INCIDENTAL = ["run_id", "modified_unix_s", "source_id", "origin_id", "test_id", "bookmark", "cycles_hash", "interval_s"]


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setattr(read_file, "BOOKMARK_BYTES", 0)
    return IngestHome(tmp_path)


def read_in_small_chunks(monkeypatch):
    monkeypatch.setattr(fetch_file, "SINGLE_CHUNK_BYTES", 0)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(streams, "CHUNK_LINES", 600)


def assert_same_rows(ours, theirs):
    """Equal but for ids, the order of rows and the rounding of sums."""
    frames = []
    for rows in (ours, theirs):
        frame = rows.to_pandas().drop(columns=[*INCIDENTAL, "curve_ah", "curve_high_v"], errors="ignore")
        order = ["cell_id", "path", "code", "line", "cycle", "start_s", "test_time_second", "voltage_v"]
        frames.append(frame.sort_values([name for name in order if name in frame], ignore_index=True))
    pd.testing.assert_frame_equal(*frames, rtol=1e-6, atol=1e-9)


def test_files_that_grow_are_read_from_where_they_were_left_and_equal_one_load(lab, tmp_path):
    random = np.random.default_rng(0)
    for share in (0.5, 0.6, 0.9):  # Cut anywhere, as a cycler that is writing leaves it.
        cuts = {name: int(len(text) * share) + random.integers(500) for name, text in EXPORTS.items()}
        lab.night({f"{name}/log.csv": text[: cuts[name]] for name, text in EXPORTS.items()})
    lab.night({f"{name}/log.csv": text[: text.rindex("\n", 0, -900) + 1] for name, text in EXPORTS.items()})
    files = {f"{name}/log.csv": text for name, text in EXPORTS.items()}
    lab.night(files)
    at_once = IngestHome(tmp_path / "once")
    at_once.night(files)

    assert lab.bytes_parsed < 0.3 * at_once.bytes_parsed
    assert lab.column(CYCLES, "discharge_capacity_ah")[:12] == TRUTH
    for table in (*ingest.TABLES, *sources.TABLES):
        assert_same_rows(lab.lake.read(table), at_once.lake.read(table))


def test_a_file_that_is_corrected_as_it_grows_is_read_whole(lab):
    lab.night({"a.csv": TEXT[: TEXT.index("\n", 50_000) + 1].replace(",3.6", ",3.5", 1)})
    lab.night({"a.csv": TEXT})

    assert lab.bytes_parsed == len(TEXT)
    assert sorted(lab.column(ingest.MEASUREMENTS, "voltage_volt")) == sorted(LOG.voltage)


def test_a_large_log_is_read_in_chunks_and_equals_one_read_whole(lab, monkeypatch):
    files = {f"{name}/log.csv": text for name, text in EXPORTS.items()} | {
        "packed/log.csv.gz": gzip.compress(TEXT.encode()),
        "newest first/log.csv": bdf(LOG[::-1]),
        "bad stretch/log.csv": bdf(LOG.assign(voltage=LOG.voltage.mask((LOG.index > 2400), "lost"))),
    }
    inbox = write(lab.inbox, files)
    whole = load(inbox, lab.settings({}))
    read_in_small_chunks(monkeypatch)

    in_chunks = load(inbox, lab.settings({}))

    assert set(whole.tables().files["status"].to_pylist()) == {"loaded"}
    assert_same_rows(in_chunks.measurements(), whole.measurements())
    for table in ("files", "cycles", "findings"):
        assert_same_rows(getattr(in_chunks.tables(), table), getattr(whole.tables(), table))


@pytest.mark.parametrize("good_rows", [0, 700])
def test_a_large_log_of_mostly_bad_rows_is_refused_and_leaves_nothing(lab, monkeypatch, good_rows):
    read_in_small_chunks(monkeypatch)
    lab.night({"a.csv": bdf(LOG[:good_rows]).to_csv(index=False) + "1,x,y,1,1\n" * 5000})

    assert "rows break a rule" in lab.column(FILES, "reason")[0]
    assert lab.lake.rows(ingest.MEASUREMENTS) == lab.lake.rows(ingest.QUARANTINE) == []


def test_a_file_that_loses_history_is_refused_but_a_correction_replaces(lab):
    table = pd.DataFrame({"cycle": range(1, 101), "discharge_capacity_ah": np.linspace(1.1, 1.0, 100)})
    names = ("cut.csv", "headless.csv", "afresh.csv", "corrected.csv")
    lab.night(dict.fromkeys(names, TEXT) | {"table.csv": table, "cleaned.csv": table})
    later = bdf(run(fading(2, first_ah=1.5), start="2024-07-01"))
    changed = [TEXT[: len(TEXT) // 3], bdf(LOG[2000:]), later, bdf(run(fading(3, first_ah=1.5)))]

    lab.night(dict(zip(names, changed, strict=True)) | {"table.csv": table[:35], "cleaned.csv": table.drop([7, 8, 9])})

    counts = dict(zip(lab.column(CELLS, "cell_id"), lab.column(CELLS, "cycle_count"), strict=True))
    assert counts == {"cut": 12, "headless": 12, "afresh": 12, "corrected": 3, "table": 100, "cleaned": 97}
    told = {row["path"]: row for row in lab.lake.rows(QUALITY_FINDINGS) if row["path"] and row["severity"] != "info"}
    assert "truncated" in told["cut.csv"]["detail"]
    assert told["cleaned.csv"]["code"] == told["corrected.csv"]["code"] == "rows_removed"


def table_of(cells, cycles):
    rows = [(cell, cycle, 1.1 + ord(cell) / 1000 - cycle / 1000) for cell in cells for cycle in cycles]
    return pd.DataFrame(rows, columns=["cell_id", "cycle", "discharge_capacity_ah"])


def test_a_rolling_export_loses_no_cycle_and_no_cell(lab):
    for cells, first, last in (("ab", 1, 20), ("ab", 21, 40), ("a", 22, 41), ("a", 35, 45)):
        lab.night({"all.csv": table_of(cells, range(first, last + 1))})
    lab.night({}, INGEST__TIMEZONE="Europe/Berlin")  # The same file is read again.

    whole = pd.concat([table_of("a", range(1, 46)), table_of("b", range(1, 41))])
    assert lab.column(CYCLES, "discharge_capacity_ah") == pytest.approx(list(whole.discharge_capacity_ah))
    assert (lab.column(FILES, "rows_read"), len(lab.lake.rows(sources.REPORTED_CYCLES))) == ([11], 85)


def test_a_rolling_log_loses_no_cycle(lab):
    third = len(LOG) // 3
    for rows in (LOG[: third + 100], LOG[third : 2 * third + 100], LOG[2 * third - 300 :]):
        lab.night({"dated.csv": bdf(rows), "undated.csv": plain(rows)})

    assert lab.column(CYCLES, "discharge_capacity_ah") == pytest.approx(TRUTH.expected * 2, rel=0.001)


def test_a_cell_that_is_renamed_or_renumbered_in_its_table_makes_no_twin(lab):
    table = table_of("ab", range(20))
    lab.night({"all.csv": table})
    lab.night({"all.csv": table.replace({"cell_id": {"b": "B"}}).assign(cycle=table.cycle + 1)})

    assert (lab.column(CELLS, "cell_id"), lab.column(CELLS, "cycle_count")) == (["B", "a"], [20, 20])


def test_an_archive_is_read_member_by_member_and_forgotten_whole(lab):
    lab.night({"lab.zip": zipped({"a.csv": TEXT})})

    assert lab.night({"lab.zip": zipped({"a.csv": TEXT, "b.csv": EXPORTS["reversed"]})}) == ["lab.zip/b.csv"]
    lab.forget(paths=["lab.zip"])
    assert lab.night({}) == lab.column(CELLS, "cell_id") == []


def test_a_renamed_file_or_folder_makes_no_twin(lab):
    other = bdf(run(fading(2, first_ah=1.5)))
    lab.night({"a/1.csv": TEXT[: TEXT.index("\n", 50_000) + 1], "b.csv": other})
    (lab.inbox / "a").rename(lab.inbox / "cell a")
    (lab.inbox / "b.csv").rename(lab.inbox / "cell b.csv")

    lab.night({"cell a/1.csv": TEXT})

    assert lab.column(FILES, "path") == ["cell a/1.csv", "cell b.csv"]
    assert set(lab.column(ingest.MEASUREMENTS, "cell_id")) == set(lab.column(CELLS, "cell_id")) == {"cell a", "cell b"}


@pytest.mark.parametrize("new_path", ["a/2.csv", "cell a/1.csv", "a.csv"])
def test_a_renamed_file_that_grows_past_the_row_limit_keeps_its_rows_until_it_fits(lab, monkeypatch, new_path):
    lab.night({"a/1.csv": TEXT[: TEXT.index("\n", 50_000) + 1]})
    stored_rows = len(lab.column(ingest.MEASUREMENTS, "cell_id"))
    (lab.inbox / "a" / "1.csv").unlink()

    monkeypatch.setattr(limits, "MAX_ROWS_PER_CELL", stored_rows)
    lab.night({new_path: TEXT})
    assert lab.column(ingest.MEASUREMENTS, "cell_id") == ["a"] * stored_rows

    monkeypatch.setattr(limits, "MAX_ROWS_PER_CELL", len(LOG) - 1)
    lab.night({new_path: TEXT[: TEXT.rindex("\n", 0, -1) + 1]})
    assert lab.column(FILES, "path") == [new_path]
    assert len(lab.column(ingest.MEASUREMENTS, "cell_id")) == len(LOG) - 1


def test_a_file_that_is_moved_away_leaves_room_for_a_new_one(lab, monkeypatch):
    lab.night({"a/1.csv": TEXT})
    (lab.inbox / "a").rename(lab.inbox / "done")
    monkeypatch.setattr(limits, "MAX_ROWS_PER_CELL", len(LOG))

    lab.night({"a/2.csv": bdf(run(fading(2, first_ah=1.5)))})

    assert {row["path"]: row["status"] for row in lab.lake.rows(FILES)} == {"a/2.csv": "loaded", "done/1.csv": "loaded"}


def test_what_cannot_be_looked_into_holds_back_only_itself(lab, monkeypatch):
    write(lab.inbox, {"a.csv": TEXT, "lost+found/x": "", "private/b.csv": TEXT})
    (lab.inbox / "loop").symlink_to("loop")
    scandir = os.scandir

    def as_another_user(folder):
        if str(folder).endswith(("lost+found", "private")):
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", as_another_user)
    lab.night({}, INGEST__EXCLUDE='["loop"]')

    statuses = {row["path"]: row["status"] for row in lab.lake.rows(FILES)}
    assert statuses == {"a.csv": "loaded", "loop": "ignored", "lost+found": "ignored", "private": "refused"}


def test_an_inbox_in_an_object_store_is_refused():
    with pytest.raises(UsageError, match="cannot use gs://lab/logs"):
        Location("gs://lab/logs")
