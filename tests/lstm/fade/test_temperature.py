"""Cold lowers a cell's capacity for as long as it lasts, and that is no wear."""

import numpy as np
import pytest

from fadecast.lstm.fade.temperature import correct_for_cold


def wear(ages, life):
    used = ages / life
    return 1 - 0.05 * used**0.5 - 0.06 * used - 0.09 * used**4


def seasons(days, start=0):
    return 15 + 20 * np.cos(2 * np.pi * (days + start) / 365)


def straight_below_25(celsius):
    return 1 - 0.009 * np.maximum(25 - celsius, 0)


def ever_steeper(celsius):
    return 1 - 0.03 * np.expm1((25 - celsius) / 15)


@pytest.mark.parametrize("cold", [straight_below_25, ever_steeper])
@pytest.mark.parametrize(
    ("ages", "start", "weather_k"),
    [(np.arange(1, 151), 0, 0), (np.arange(1, 561), 180, 3), (np.arange(0, 720, 30), 0, 0)],
    ids=["first autumn", "begun in winter", "monthly"],
)
def test_the_seasons_are_taken_out(cold, ages, start, weather_k):
    random = np.random.default_rng(0)
    celsius = seasons(ages, start) + random.normal(0, weather_k, len(ages))
    readings = wear(ages, 3000) * cold(celsius) * random.normal(1, 0.002, len(ages))

    corrected = correct_for_cold(ages, readings, celsius, None)

    assert corrected.temperature_c == 25
    assert corrected.values[-5:].mean() == pytest.approx(wear(ages, 3000)[-5:].mean(), abs=0.01)


def test_resistance_is_corrected_to_the_declared_temperature():
    ages = np.arange(1, 500)
    at_15_c = 0.02 * (1 + ages / 2000)

    corrected = correct_for_cold(ages, at_15_c * np.exp(0.02 * (15 - seasons(ages))), seasons(ages), 15, True)

    np.testing.assert_allclose(corrected.values, at_15_c, rtol=0.01)


AGES = np.arange(1, 521)


@pytest.mark.parametrize(
    "celsius",
    [np.where(AGES > 420, 0.0, 30), 4 + 10 * (AGES / 520) ** 3, 18 + 7 * np.cos(AGES / 58), np.full(520, np.nan)],
    ids=["a sensor unplugged in the knee", "self-heating", "a sensor in the room", "not logged"],
)
def test_wear_is_never_blamed_on_a_temperature_that_does_not_move_the_cell(celsius):
    readings = wear(AGES, 500) * np.random.default_rng(1).normal(1, 0.002, len(AGES))

    assert correct_for_cold(AGES, readings, celsius, None) is None
