"""All that is known of one cell at some of its readings, as the models read it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fadecast.lstm.fade.features import Origins
from fadecast.lstm.fade.fleet import SiblingPool
from fadecast.lstm.fade.history import CellHistory, Integers
from fadecast.lstm.fade.prior import prior_inputs
from fadecast.lstm.fade.siblings import Siblings, pick_siblings, sibling_inputs
from fadecast.lstm.fade.summary import trace_of
from fadecast.lstm.fade.traces import Traces
from fadecast.lstm.networks.sibling_attention import SiblingInputs


@dataclass(frozen=True)
class Observation:
    history: CellHistory
    readings: Integers
    """The origins, as places in the history. Nothing later than an origin enters what is read there."""
    pool: SiblingPool
    rewound: bool = False
    """See `SiblingPool.candidates`."""

    @classmethod
    def latest(cls, history: CellHistory, pool: SiblingPool) -> "Observation":
        return cls(history, np.array([len(history.cycle) - 1]), pool)

    @cached_property
    def origins(self) -> Origins:
        return Origins(Traces([trace_of(self.history)]), np.zeros_like(self.readings), self.readings)

    @cached_property
    def siblings(self) -> Siblings:
        return pick_siblings(self.origins, self.pool.candidates(self.history, self.origins.elapsed, self.rewound))

    @cached_property
    def inputs(self) -> SiblingInputs:
        in_storage = np.full(len(self.readings), self.history.in_storage)
        return prior_inputs(self.origins, in_storage, sibling_inputs(self.origins, self.siblings))
