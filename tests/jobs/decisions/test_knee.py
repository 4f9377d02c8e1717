import numpy as np
import pytest

from fadecast.jobs.decisions.knee import knee_columns
from fadecast.lstm.fade.history import CellHistory

CYCLE = np.arange(1, 801)
STEADY = 1 - 1e-4 * CYCLE
NOISE = np.random.default_rng(0).normal(0, 0.001, len(CYCLE))


@pytest.mark.parametrize("every", [1, 50])
def test_a_knee_is_found_where_it_began(every):
    soh = STEADY - 4e-4 * np.maximum(CYCLE - 550, 0) + NOISE
    found = knee_columns(CellHistory("a", CYCLE[::every], soh[::every]))
    assert found == {"has_knee": True, "knee_onset": pytest.approx(550, abs=25)}


@pytest.mark.parametrize(
    "soh",
    [
        pytest.param(STEADY, id="steady"),
        pytest.param(np.ones(len(CYCLE)), id="flat"),
        pytest.param(2 - STEADY, id="rising"),
        pytest.param(1 - 0.005 * np.sqrt(CYCLE), id="slowing"),
        pytest.param(STEADY - 0.03 * np.exp(-CYCLE / 40), id="early rise"),
        pytest.param(STEADY - 0.04 * (CYCLE > 700), id="one step down"),
        pytest.param(STEADY - 0.1 * (CYCLE > 798), id="dip at the end"),
    ],
)
def test_other_shapes_are_no_knee(soh):
    assert knee_columns(CellHistory("a", CYCLE, soh + NOISE)) == {"has_knee": False, "knee_onset": None}


def test_a_few_readings_cannot_tell():
    assert knee_columns(CellHistory("a", CYCLE[:4], STEADY[:4]))["has_knee"] is None


def test_noise_on_a_slow_fade_and_the_top_of_a_long_rise_are_no_knee():
    random = np.random.default_rng(1)
    noisy = [1 - 4e-5 * CYCLE + random.normal(0, 0.006, len(CYCLE)) for _ in range(30)]
    humped = [1 - 0.04 * np.expm1(-CYCLE / cycles) - 8e-5 * CYCLE + NOISE for cycles in range(100, 260, 10)]
    assert not any(knee_columns(CellHistory("a", CYCLE, soh))["has_knee"] for soh in [*noisy, *humped])
