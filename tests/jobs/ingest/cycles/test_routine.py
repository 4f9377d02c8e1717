"""Formation, rate ladders and spells are not fade."""

import numpy as np
import pandas as pd
import pytest

from fadecast.jobs.ingest.cycles.soh_basis import choose_health_basis
from fadecast.schemas.settings.life import LifeSettings

AH = "discharge_capacity_ah"


def staged(*stages):
    """Each stage is its cycles, its share of the routine capacity, its current and its temperature."""
    share, amps, celsius = np.repeat([stage[1:] for stage in stages], [stage[0] for stage in stages], axis=0).T
    cycle = np.arange(1, len(share) + 1)
    columns = {"cycle": cycle, AH: 2 * share * (1 - cycle / 2000), "discharge_current_a": amps}
    return pd.DataFrame(columns | {"temperature_c": celsius})


FORMATION = staged((3, 1.16, 0.2, 25), (60, 1, 2, 25))
LADDER = staged((5, 1.06, 0.4, 25), (5, 1, 1, 25), (5, 0.94, 4, 25), (5, 0.8, 8, 25), (5, 0.6, 16, 25), (12, 1, 2, 25))


@pytest.mark.parametrize(
    ("table", "others"),
    [
        (FORMATION, range(1, 4)),
        (FORMATION[["cycle", AH]], range(1, 4)),
        (LADDER, range(1, 26)),
        (LADDER[["cycle", AH]], range(1, 26)),
        (staged((41, 1, 2, 22), (47, 0.7, 2, 4), (70, 1, 2, 22)), range(42, 89)),
        (staged((60, 1, 2, 22), (30, 0.7, 2, 4)), range(61, 91)),
        (staged((60, 1, 2, 25), (30, 0.99, 4, 25)), ()),
        (staged((5, 1, 2, 25), (1, 0.9, 2, 25), (30, 1, 2, 25))[["cycle", AH]], ()),
    ],
    ids=["formation", "bare formation", "ladder", "bare ladder", "cold spell", "still cold", "no step", "a dip"],
)
def test_soh_follows_the_routine(load_files, table, others):
    loaded = load_files({"a.csv": table})

    assert [cycle["cycle"] for cycle in loaded.cycles if cycle["kind"] == "reference"] == list(others)
    assert loaded.cells["a"]["soh_basis"] == "regular"
    assert loaded.cells["a"]["nominal_capacity_ah"] == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize(
    ("declared", "life", "reference"),
    [
        ({}, {}, "initial"),
        ({"eol_threshold": 0.8}, {}, None),
        ({}, {"eol_threshold": 0.75}, None),
        ({}, {"eol_reference": "nominal"}, None),
    ],
)
def test_a_cold_cell_keeps_an_end_of_life_that_was_asked_for(declared, life, reference):
    cycles = {"cycle": np.arange(1, 7), AH: np.full(6, 1.7), "kind": np.full(6, "regular")}
    basis = choose_health_basis(cycles, declared | {"nominal_capacity_ah": 2, "temperature_c": 4}, LifeSettings(**life))

    assert basis.eol_reference == reference
