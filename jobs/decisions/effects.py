"""The rows of `effects` and `life_by_condition`: how life changes with each condition that the lab varies."""

from collections.abc import Iterator

import numpy as np

from fadecast.jobs.decisions.conditions import CONDITIONS, TEMPERATURE, Reals, listed
from fadecast.jobs.decisions.life_model import LifeModel, band_columns
from fadecast.jobs.decisions.lives import Row

CURVE_POINTS = 21
# A condition is confounded once the other things that vary explain this share of its variance.
CONFOUNDED_SHARE = 0.9


def effect_rows(model: LifeModel) -> Iterator[Row]:
    for place in np.flatnonzero(model.is_varied).tolist():
        condition = CONDITIONS[place]
        values, mean, covariance = _curve(model, place)
        log_ratio, deviation = _difference(mean, covariance, -1, 0)
        row = {
            "life_unit": model.unit,
            "condition": condition.name,
            "lowest": values[0],
            "highest": values[-1],
            "longest_life_at": values[mean.argmax()],
            "held_at": _held_at(model, place),
            "confounded_with": listed(_confounders(model, place)) or None,
            **band_columns("life_ratio", log_ratio, deviation),
        }
        if condition is TEMPERATURE and not row["confounded_with"]:
            row |= _activation_energy(values, mean, covariance)
        yield row


def curve_rows(model: LifeModel) -> Iterator[Row]:
    for place in np.flatnonzero(model.is_varied).tolist():
        values, mean, covariance = _curve(model, place)
        key = {"life_unit": model.unit, "condition": CONDITIONS[place].name}
        for value, log_life, variance in zip(values, mean, np.diag(covariance), strict=True):
            yield key | {"value": value} | band_columns("median_life", log_life, variance**0.5)


def _curve(model: LifeModel, place: int) -> tuple[Reals, Reals, Reals]:
    """Returns values across a condition's tested range, and the mean and covariance of log life at them."""
    values = np.linspace(model.lowest[place], model.highest[place], CURVE_POINTS).round(6)
    rows = [{CONDITIONS[place].name: value, "chemistry": model.chemistry} for value in values]
    return values, *model.predict(rows)


def _difference(mean: Reals, covariance: Reals, first: int, second: int) -> tuple[float, float]:
    variance = covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]
    return mean[first] - mean[second], max(variance, 0) ** 0.5


def _activation_energy(celsius: Reals, mean: Reals, covariance: Reals) -> Row:
    """The Arrhenius slope from the best temperature to the hottest. Where the cold is what harms, there is none."""
    best = int(mean.argmax())
    span = TEMPERATURE.stress(celsius[-1]) - TEMPERATURE.stress(celsius[best])
    if span < TEMPERATURE.usual_spread / 2:
        return {}
    log_ratio, deviation = _difference(mean, covariance, best, -1)
    return band_columns("activation_energy_ev", log_ratio / span, deviation / span, is_log=False)


def _held_at(model: LifeModel, place: int) -> str | None:
    others = [other for other in np.flatnonzero(model.is_varied) if other != place]
    held = [f"{CONDITIONS[other].words} {CONDITIONS[other].describe(model.usual[other])}" for other in others]
    if "chemistry" in model.varied_labels:
        held.append(f"chemistry {model.chemistry}")
    return listed(held) or None


def _confounders(model: LifeModel, place: int) -> list[str]:
    """Returns the words for what changed in step with a condition, alone or else together."""
    others = {CONDITIONS[n].words: model.stresses[:, [n]] for n in np.flatnonzero(model.is_varied) if n != place}
    for name in model.varied_labels:
        labels = np.array([str(point.get(name)) for point in model.points])
        # A protocol is a name for its conditions, and so always changes with them.
        if name != "protocol":
            others[name] = (labels[:, None] == np.unique(labels)).astype(np.float64)

    def explain(names: list[str]) -> bool:
        stress = model.stresses[:, place]
        design = np.column_stack([np.ones(len(stress)), *(others[name] for name in names)])
        rest = stress - design @ np.linalg.lstsq(design, stress)[0]
        return bool(rest.var() < (1 - CONFOUNDED_SHARE) * stress.var())

    alone = [name for name in others if explain([name])]
    return alone or (list(others) if explain(list(others)) else [])
