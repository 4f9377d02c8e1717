from datetime import date

import pytest

from fadecast.jobs.lake.declared import cells_as_declared_on
from fadecast.schemas.tables.ingest import CELLS, QUALITY_FINDINGS
from tests.jobs.ingest.lab import IngestHome

SHEET = "cell_id,nominal_capacity_ah,lot,state,channel\na,2,L1,paused,7\nb,3,L1,,8\n"


@pytest.fixture
def lab(tmp_path):
    lab = IngestHome(tmp_path)
    lab.night({"cells.csv": SHEET, "a.csv": "cycle,discharge_capacity_ah\n1,1.9\n2,1.89\n"}, day=1)
    return lab


def declared(cells):
    return [[row[name] for name in ("nominal_capacity_ah", "lot", "state", "channel")] for row in cells.to_pylist()]


def test_a_shorter_or_narrower_sheet_wipes_nothing_and_says_so(lab):
    before = declared(lab.lake.read(CELLS))
    lab.night({"cells.csv": "cell_id,lot\na,\n"})

    assert declared(lab.lake.read(CELLS)) == before
    assert {"declaration_kept", "declarations_kept"} <= set(lab.column(QUALITY_FINDINGS, "code"))


def test_none_removes_a_value_and_an_empty_state_is_active(lab):
    lab.night({"cells.csv": "cell_id,nominal_capacity_ah,lot,state,channel\na,2,None,,none\nb,none,L2,,9\n"})

    assert declared(lab.lake.read(CELLS)) == [[2, None, "active", None], [None, "L2", "active", "9"]]


def test_a_sheet_under_a_new_name_takes_over(lab):
    (lab.inbox / "cells.csv").unlink()
    lab.night({"cells.tsv": "cell_id\tlot\na\tL2\n"})

    assert lab.column(CELLS, "lot") == ["L2", "L1"]


def test_each_date_has_its_own_declarations(lab):
    lab.night({"cells.csv": SHEET.replace("a,2,", "a,20,")}, day=5)
    lab.night({"cells.csv": SHEET.replace("a,2,", "a,2.1,")}, day=9)

    cells = [cells_as_declared_on(lab.lake, date(2026, 1, day)).to_pylist()[0] for day in (4, 5, 9)]
    told = [(cell["nominal_capacity_ah"], cell["soh_basis"]) for cell in cells]
    assert told == [(2, "regular"), (20, "none"), (2.1, "regular")]
