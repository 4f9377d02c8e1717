"""What followed each of a real cell's past origins: the targets of tuning and of calibration.

Tests stop at end of life, so only survivors have readings far ahead, and a network that learnt from readings alone
would never reach the threshold. So each record is carried on by the prior's forecast from its last reading.
"""

from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.history import Reals
from fadecast.lstm.fade.model import Model
from fadecast.lstm.fade.observation import Observation
from fadecast.lstm.fade.summary import is_worn, trace_of
from fadecast.lstm.fade.targets import RUNGS, Future, future_after
from fadecast.lstm.fade.traces import Trace, Traces

# Origins take turns among these continuations: -1 is the prior's P10 curve, 0 its median and 1 its P90.
CONTINUATIONS = np.array([-0.9, 0.25, -0.25, 0.9])
# For this much SOH below a worn cell's last reading, the continuation is as good as measured.
SHORT_RUN_OUT = 0.03


class Hindsight(NamedTuple):
    recorded: Future
    continued: Future
    is_worn: bool
    is_near_record: np.ndarray
    """[origins, rungs]: whether the rung was reached, or lies just below the end of a worn cell's record."""


def hindsight(seen: Observation, prior: Model) -> Hindsight:
    origins, trace = seen.origins, trace_of(seen.history)
    start, level = origins.elapsed, origins.level
    recorded = future_after(origins.traces, origins.cells, start, level, np.full(len(start), trace.elapsed[-1]))
    traces = Traces(_continued(trace, prior, seen))
    turn = np.arange(len(start)) % len(CONTINUATIONS)
    ends = traces.span[turn]
    continued = future_after(traces, turn, start, level, np.full(len(start), np.inf))
    continued = continued._replace(ladder=np.minimum(continued.ladder, np.log(ends / origins.age)[:, None]))
    worn = is_worn(trace)
    is_near = recorded.reached | (worn & (level[:, None] - RUNGS >= trace.soh[-1] - SHORT_RUN_OUT))
    return Hindsight(recorded, continued, worn, is_near)


def _continued(trace: Trace, prior: Model, seen: Observation) -> list[Trace]:
    curves = prior.curves(Observation.latest(seen.history, seen.pool))
    ahead, first = np.unique(curves.ahead[0], return_index=True)
    low, middle, high = curves.soh[0][:, first[1:]]

    def path(side: float) -> Reals:
        soh: Reals = middle + abs(side) * ((low if side < 0 else high) - middle)
        return np.minimum.accumulate(soh)

    elapsed = np.append(trace.elapsed, trace.elapsed[-1] + ahead[1:])
    return [Trace(elapsed, np.append(trace.soh, path(side))) for side in CONTINUATIONS]
