"""Cells that start below their threshold count against their lot, unless their test explains it."""

import numpy as np
import pandas as pd
import pytest

import fadecast
from tests.jobs.decisions.cells import decided, ended_around, in_kwh, row_of

GOOD, LOW = {"start": 1.0}, {"start": 0.78}


def verdicts(cells, **life):
    """Each cell loses a quarter of its nominal capacity in about 100 cycles, and the target is 30."""
    declared = pd.DataFrame(
        [{"cell_id": f"c{n}", "lot": "A", "nominal_capacity_ah": 2} | c for n, c in enumerate(cells)]
    )
    cycle = np.arange(1, 111)
    cycles = pd.concat(
        pd.DataFrame({"cell_id": f"c{n}", "cycle": cycle, "discharge_capacity_ah": 2 * start - cycle / (200 + n)})
        for n, start in enumerate(declared.pop("start"))
    )
    return fadecast.forecast(cycles, declared, target_cycles=30, **life).qualification.set_index("group_name")


@pytest.mark.parametrize(
    ("cells", "life", "dead"),
    [
        ([GOOD] * 18 + [LOW] * 4, {}, 4),
        ([GOOD] * 18 + [LOW] * 4, {"eol_reference": "nominal"}, 4),
        ([GOOD] * 6 + [LOW | {"state": "retired"}] * 8, {}, 8),
        ([GOOD] * 6 + [{"start": 0.88}] * 2, {"eol_threshold": 0.9}, 2),
    ],
)
def test_a_cell_that_starts_low_where_its_replicates_do_not_is_short(cells, life, dead):
    lot = verdicts(cells, **life).loc["A"]
    assert (lot.cells, lot.short_cells) == (len(cells), dead)
    assert lot.verdict != "pass"


@pytest.mark.parametrize("test", [{"depth_of_discharge": 0.75}, {"temperature_c": 0}, {"protocol": "shallow"}])
def test_cells_that_all_start_low_in_their_test_are_not_condemned(test):
    assert verdicts([GOOD] * 6 + [LOW | test] * 6, eol_reference="nominal").loc["A"].short_cells == 0


def test_a_lot_that_all_starts_low_has_no_verdict_and_holds_back_the_fleets():
    found = verdicts([GOOD] * 8 + [LOW | {"lot": "B"}] * 6)
    assert found.verdict.to_dict() == {"all": "not yet", "A": "pass"}


@pytest.mark.parametrize("good", [18, 0])
@pytest.mark.parametrize(
    "dead",
    [
        {"status": "below_threshold_from_start", "origin_cycle": 0, "age": 0},
        {"status": "below_threshold_from_start", "origin_cycle": 1, "age": 0.2},
        {"status": "past_end_of_life", "origin_cycle": 0, "age": 0, "life_p50": 0},
    ],
)
def test_a_dead_cell_is_short_of_a_small_target(dead, good):
    rows = [in_kwh(row, 0.0001) for row in ended_around(2000, good)] + [dead | {"life_unit": "kwh"}] * 6
    verdict = row_of(decided(rows, unit="kwh", target_life=0.1).qualification)
    assert (verdict["verdict"], verdict["short_cells"]) == ("fail", 6)
