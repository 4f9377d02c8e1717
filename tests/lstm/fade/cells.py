"""Made-up cell histories, and a model that is trained on them once."""

from functools import cache

import numpy as np

from fadecast.lstm.fade.fit import CellSource, fit
from fadecast.lstm.fade.history import CellHistory, VoltageCurves
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.schemas.settings.model import ModelSettings
from fadecast.schemas.settings.train import TrainSettings

SMALL_MODEL = ModelSettings(members=4)


def fading(name, life, until=1.03, every=1, **more):
    """A cell that reaches 0.8 at cycle `life`, through a knee."""
    cycle = np.arange(1, int(life * until), every)
    lost = 0.1 * (cycle / life + (cycle / life) ** 4)
    soh = 1 - lost + np.random.default_rng(life).normal(0, 0.0003, len(cycle))
    known = {"labels": {"chemistry": "LFP"}, "channels": {"resistance_ohm": 0.02 * (1 + 2 * lost)}}
    return CellHistory(name, cycle, soh, **known | more)


def curves_of(history):
    voltage_v = np.linspace(3.5, 2, 20)
    return VoltageCurves(history.cycle, voltage_v, np.linspace(0, 1, 20) ** (2 - history.soh[:, None]))


FLEET = [fading(f"cell-{life}", life, until=0.6 if life % 40 else 1.03) for life in range(200, 680, 20)]


@cache
def trained():
    return fit(CellSource.in_memory(FLEET), SMALL_MODEL, TrainSettings(steps=300, batch=32))


@cache
def pool():
    return SiblingPool.of(FLEET)
