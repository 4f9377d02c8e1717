"""A simulated cell, under any schedule and written in any layout, sampling and split into files."""

import random
from functools import cache
from itertools import pairwise

import pytest

from fadecast.schemas.tables.incremental_capacity import INCREMENTAL_CAPACITY
from fadecast.schemas.tables.ingest import CYCLES
from tests.jobs.ingest.cycles.simulated_cell import FEATURES, LAYOUTS, SAMPLINGS, logged, simulate
from tests.jobs.ingest.test_nights import IngestHome

LOGS_PER_SCHEDULE = 8


@cache
def schedule(seed):
    draw = random.Random(seed)
    features = {feature for feature in FEATURES if draw.random() < 0.4}
    return features, *simulate(features, draw.choice(["nmc", "lfp"]))


def drawn(seed):
    """The files of one cell, their sampling, and the true capacities."""
    features, log, truth = schedule(seed // LOGS_PER_SCHEDULE)
    draw = random.Random(f"log {seed}")
    samplings = ["at changes too", *SAMPLINGS]
    # No row of such a log would show the braking, or that a discharge of a minute reached its cut-off.
    unseen = {"step ends"} if "braking" in features else set()
    unseen |= {"by the clock", "step starts"} if "dies" in features else set()
    sampling = draw.choice([name for name in samplings if name not in unseen])
    table = LAYOUTS[draw.choice(sorted(LAYOUTS))](log)[logged(log, sampling, draw.choice([10, 30, 60, 120, 300]))]
    edges = [0, *sorted(draw.sample(range(2, len(table) - 2), draw.randrange(3))), len(table)]
    shared = draw.choice([0, 0, 3])
    parts = [table[max(0, start - shared) : stop] for start, stop in pairwise(edges)]
    return {f"cell/part{place}.csv": part for place, part in enumerate(parts)}, sampling, truth


@pytest.mark.parametrize("seed", range(8 * LOGS_PER_SCHEDULE))
def test_it_gives_its_true_capacities_or_a_warning(load_files, seed):
    files, sampling, truth = drawn(seed)
    loaded = load_files(files)

    doubts = loaded.findings.keys() & {"capacity_uncertain", "cell_capacity_uncertain", "steps_missing"}
    assert {row["status"] for row in loaded.files.values()} <= {"loaded", "duplicate"}
    assert "cell_failed" not in loaded.findings
    if sampling == "at changes too" or not doubts:
        assert loaded.full_ah == pytest.approx(truth, rel=0.01)


@pytest.mark.parametrize("seed", range(0, 3 * LOGS_PER_SCHEDULE, LOGS_PER_SCHEDULE))
def test_loading_it_in_instalments_equals_loading_it_at_once(tmp_path, seed):
    files, _, _ = drawn(seed)
    draw = random.Random(seed)
    by_night, at_once = IngestHome(tmp_path / "by night"), IngestHome(tmp_path / "at once")
    by_night.night({path: table[: draw.randrange(len(table) // 2, len(table))] for path, table in files.items()})
    by_night.night(files)
    at_once.night(files)

    assert by_night.column(CYCLES, "kind") == at_once.column(CYCLES, "kind")
    for table, column in ((CYCLES, "discharge_capacity_ah"), (INCREMENTAL_CAPACITY, "dq_dv_ah_per_v")):
        assert by_night.column(table, column) == pytest.approx(at_once.column(table, column), rel=1e-4)
