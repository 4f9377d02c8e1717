"""Everything that a resumed run needs. The step alone fixes the place in the schedule and in the data."""

import io
import json
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fadecast.lstm.networks.arrays import Floats
from fadecast.lstm.training.job import CurvePoint


@dataclass
class Progress:
    state: Floats
    """Weights and optimiser, as `optimiser.first_state` lays them out."""
    kept: Floats
    """The weights to hand back: each member's best with early stopping, else its latest."""
    best_loss: Floats
    best_step: NDArray[np.int64]
    warm_started: bool
    step: int = 0
    curve: list[CurvePoint] = field(default_factory=list)

    @classmethod
    def starting(cls, state: Floats, warm_started: bool) -> "Progress":
        members = state.shape[1]
        return cls(state, state[0], np.full(members, np.inf, np.float32), np.zeros(members, np.int64), warm_started)

    def keep_best(self, watched_loss: Floats, patience_steps: int) -> None:
        """A member that has run out of patience stays as it is, however long the others go on."""
        better = (watched_loss < self.best_loss) & (self.step - self.best_step <= patience_steps)
        take = better | np.isnan(watched_loss) | (self.best_step == 0)
        self.kept = np.where(take[:, None], self.state[0], self.kept)
        self.best_loss = np.where(take, watched_loss, self.best_loss)
        self.best_step = np.where(take, self.step, self.best_step)

    def is_out_of_patience(self, patience_steps: int | None) -> bool:
        return patience_steps is not None and bool((self.step - self.best_step >= patience_steps).all())

    def to_bytes(self) -> bytes:
        notes = json.dumps({"step": self.step, "warm_started": self.warm_started, "curve": self.curve})
        content = io.BytesIO()
        np.savez(
            content, state=self.state, kept=self.kept, best_loss=self.best_loss, best_step=self.best_step, notes=notes
        )
        return content.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Progress":
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            fields = dict(arrays)
        notes = json.loads(str(fields.pop("notes")))
        curve = [CurvePoint(*point) for point in notes.pop("curve")]
        return cls(**fields, **notes, curve=curve)
