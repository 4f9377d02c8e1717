"""Several nights against a real lake. Tasks run in this process, and validation passes everything."""

import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fadecast.jobs.ingest.store import cleanup
from fadecast.jobs.ingest.store.data_files import BULK_TABLES
from fadecast.jobs.lake import DataFile
from fadecast.schemas.errors import UsageError
from fadecast.schemas.tables import ingest, sources
from fadecast.schemas.tables.ingest import CELLS, CYCLES, FILES, MEASUREMENTS, QUALITY_FINDINGS, QUARANTINE
from tests.cycler import arbin, bdf, clocked, fading, run
from tests.jobs.ingest.lab import IngestHome

LOG = run(fading(6))
TRUTH = pytest.approx([cycle.capacity_ah for cycle in fading(6)], rel=0.001)
TABLE = pd.DataFrame({"cell_id": list("ttuu"), "cycle": [1, 2, 1, 2], "discharge_capacity_ah": [1.1, 1.0, 2.1, 2.0]})
SPIKED = LOG.assign(voltage=LOG.voltage.mask(LOG.index == 40, 65535))


@pytest.fixture
def lab(tmp_path):
    return IngestHome(tmp_path)


@settings(max_examples=8)
@given(cuts=st.tuples(st.integers(50, 200), st.integers(210, 400)), shared=st.integers(0, 45), draw=st.data())
def test_any_order_split_and_number_of_nights_equals_one_load(cuts, shared, draw):
    day_first = [clocked(run(fading(2), f"2024-03-{day}"), "%d/%m/%Y %H:%M:%S") for day in (12, 13)]
    files = {
        "a/1.csv": bdf(SPIKED)[: cuts[0]],
        "a/2.csv": arbin(LOG)[cuts[0] - shared : cuts[1]],
        "a/3.csv": bdf(LOG)[cuts[1] - shared :],
        "a/3 again.csv": bdf(LOG)[cuts[1] - shared :],
        "b/1.csv": day_first[0],
        "b/2.csv": day_first[1],
        "c/1.csv": bdf(LOG[:99]),
        "c/2.csv": bdf(run(fading(1, first_ah=1.5))),
        "table.csv": TABLE,
        "more.csv": TABLE.assign(cycle=[2, 3, 3, 4], discharge_capacity_ah=[1.0, 0.9, 1.9, 1.8]),
        "cells.csv": "cell_id,nominal_capacity_ah\na,2\nz,1\n",
    }
    # Each file arrives on some night, perhaps after an early, shorter version of itself.
    arrivals = {name: draw.draw(st.lists(st.integers(0, 2), min_size=1, max_size=2).map(sorted)) for name in files}
    with tempfile.TemporaryDirectory() as scratch:
        at_once, by_night = IngestHome(Path(scratch, "once")), IngestHome(Path(scratch, "nights"))
        at_once.night(files)
        for night in range(3):
            early = {name: files[name][: len(files[name]) * 2 // 3] for name in files if arrivals[name][0] == night}
            by_night.night(early | {name: files[name] for name in files if arrivals[name][-1] == night})

        assert by_night.contents() == at_once.contents()
        assert by_night.column(CYCLES, "discharge_capacity_ah")[:6] == TRUTH
        by_night.assert_rows_reconcile()


def test_only_new_or_changed_files_are_parsed(lab):
    first = {"a/1.csv": bdf(LOG[:200]), "b/1.csv": bdf(LOG), "bad.csv": "time,current,voltage\n1,2,3\n2,2,3.1\n"}
    lab.night(first)
    version = lab.lake.versions["files"]

    assert lab.night({}) == []
    assert "ingest: Nothing in the inbox has changed." in lab.messages
    assert lab.lake.versions["files"] == version
    assert lab.night({"a/2.csv": bdf(LOG[200:]), "b/1.csv": first["b/1.csv"]}) == ["a/2.csv"]
    assert lab.night({"cells.csv": "cell_id,nominal_capacity_ah\na,2\n"}) == ["bad.csv"]


def test_a_refused_file_is_tried_again_when_the_settings_change(lab):
    lab.night({"a.csv": bdf(LOG).rename(columns={"current_ampere": "shunt"})})
    assert lab.column(QUALITY_FINDINGS, "code") == ["file_refused"]

    lab.night({}, INGEST__COLUMNS='{"shunt": "Current (A)"}')

    assert lab.column(CYCLES, "discharge_capacity_ah") == TRUTH
    assert "file_refused" not in lab.column(QUALITY_FINDINGS, "code")


def test_a_file_caught_while_being_written_loses_nothing(lab):
    text = bdf(LOG).to_csv(index=False)
    lab.night({"a/1.csv": text[: len(text) // 2]})
    so_far = lab.column(CYCLES, "discharge_capacity_ah")

    lab.night({"a/1.csv": ""})
    assert lab.column(CYCLES, "discharge_capacity_ah") == so_far != []
    assert "last good version is kept" in lab.column(FILES, "reason")[0]

    lab.night({"a/1.csv": text})
    assert lab.column(CYCLES, "discharge_capacity_ah") == TRUTH
    assert lab.lake.rows(QUARANTINE) == []
    lab.assert_rows_reconcile()


def test_files_taken_from_the_inbox_keep_their_data(lab):
    lab.night({"a/2.csv": bdf(LOG[150:]), "cells.csv": "cell_id,nominal_capacity_ah\na,2.5\n"})
    for path in ("a/2.csv", "cells.csv"):
        (lab.inbox / path).unlink()

    lab.night({"a/1.csv": bdf(LOG[:200])})

    assert lab.column(CYCLES, "discharge_capacity_ah") == TRUTH
    assert lab.column(CELLS, "nominal_capacity_ah") == [2.5]


def test_a_new_threshold_is_applied_to_cells_already_loaded(lab):
    lab.night({"a/1.csv": bdf(LOG), "cells.csv": "cell_id,nominal_capacity_ah\na,2.6\n"})
    assert lab.column(CELLS, "soh_basis") == ["none"]

    assert lab.night({}, LIFE__EOL_THRESHOLD="0.6") == []
    assert lab.column(CELLS, "soh_basis") == ["regular"]


def test_forgetting_a_file_frees_what_it_contradicted_and_lasts_until_it_changes(lab):
    lab.night({"a/right.csv": bdf(LOG), "a/wrong.csv": bdf(run(fading(2, first_ah=1.5)))})
    (lab.inbox / "a/right.csv").unlink()

    lab.forget(paths=["a/wrong.csv"])

    assert lab.night({}, INGEST__TIMEZONE="Asia/Tokyo") == []
    assert lab.column(CYCLES, "discharge_capacity_ah") == TRUTH
    assert lab.column(FILES, "status") == ["loaded", "ignored"]
    assert lab.lake.rows(sources.SET_ASIDE) == []
    assert lab.night({"a/wrong.csv": bdf(LOG[:50])}) == ["a/wrong.csv"]


def test_forgetting_a_cell_leaves_no_row_of_it(lab):
    lab.night({"a/1.csv": bdf(SPIKED), "table.csv": TABLE, "cells.csv": "cell_id,lot\na,1\nu,2\n"})
    with pytest.raises(UsageError, match=r"no cell `aa`, so nothing is forgotten\. Did you mean `a`"):
        lab.forget(cells=["aa"])

    assert lab.forget(cells=["a", "t"]) == ["cells.csv", "table.csv"]

    tables = (table for table in (*ingest.TABLES, *sources.TABLES) if "cell_id" in table.schema.names)
    assert {cell for table in tables for cell in lab.column(table, "cell_id")} <= {"u", None}
    assert lab.lake.rows(QUARANTINE) == []


def test_data_files_do_not_pile_up(lab, monkeypatch):
    monkeypatch.setattr(cleanup, "SMALL_FILES_TO_MERGE", 2)
    for night in range(6):
        lab.night({f"cell{night * 5 % 6}/log.csv": bdf(SPIKED)})

    assert max(len(lab.lake.data_files(table)) for table in BULK_TABLES) == 2
    cells_by_file = [part["cell_id"].to_pylist() for part in lab.lake.reader(CYCLES).parts()]
    assert all(cells == sorted(cells) for cells in cells_by_file)
    assert sorted(cell for cells in cells_by_file for cell in set(cells)) == [f"cell{n}" for n in range(6)]
    lab.assert_rows_reconcile()


def test_an_empty_inbox_and_a_stray_file_get_a_sentence(lab):
    lab.night({})
    assert any("is empty, so there is nothing to load" in line for line in lab.messages)

    lab.night({"door.csv": "opened,closed\n08:10,08:12\n"})
    assert any(line.startswith("ingest: door.csv is refused.") and "no battery log" in line for line in lab.messages)


def test_a_home_inside_the_inbox_is_not_taken_for_logs(lab):
    lab.home = lab.inbox / "home"
    lab.night({"a.csv": bdf(LOG)})

    assert lab.night({}) == []
    assert lab.column(FILES, "path") == ["a.csv"]


def test_a_growing_file_leaves_the_stored_rows_of_closed_files_untouched(lab):
    third = len(LOG) // 3
    lab.night({"a/1.csv": bdf(LOG[:third]), "a/2.csv": bdf(LOG[third : 2 * third])})
    before = set(lab.lake.data_files(MEASUREMENTS))
    lab.night({"a/2.csv": bdf(LOG[third:])})

    assert [kept.rows for kept in before & set(lab.lake.data_files(MEASUREMENTS))] == [third]
    assert lab.column(CYCLES, "discharge_capacity_ah") == TRUTH


def test_a_large_file_of_few_rows_is_not_written_again_with_the_small_ones():
    large = DataFile("large.parquet", rows=25_000, bytes=10_000_000)
    small = [DataFile(f"{number}.parquet", rows=60, bytes=30_000) for number in range(8)]
    (merge,) = cleanup._plan_rewrites(sources.STEPS, [], [large, *small], {})

    assert merge.files == small
