"""Everything that a resumed run needs. The step alone fixes the place in the schedule and in the data."""

import io
import json
import math
from dataclasses import dataclass, field

import numpy as np

from fadecast.lstm.training.records import CurvePoint
from fadecast.schemas.arrays import Floats


@dataclass
class Progress:
    state: Floats
    """Weights and optimiser, as `optimiser.first_state` lays them out."""
    kept: Floats
    """The weights to hand back: the best with early stopping, else the latest."""
    warm_started: bool
    kept_loss: float = math.nan
    kept_step: int = 0
    step: int = 0
    curve: list[CurvePoint] = field(default_factory=list)

    @classmethod
    def starting(cls, state: Floats, warm_started: bool) -> "Progress":
        return cls(state, state[0], warm_started)

    def is_best(self, held_out_loss: float) -> bool:
        """Where there is no loss to compare, the latest weights count as the best."""
        return held_out_loss < self.kept_loss or math.isnan(held_out_loss + self.kept_loss)

    def keep(self, held_out_loss: float) -> None:
        self.kept, self.kept_loss, self.kept_step = self.state[0].copy(), held_out_loss, self.step

    def is_out_of_patience(self, patience_steps: int | None) -> bool:
        return patience_steps is not None and self.step - self.kept_step >= patience_steps

    def to_bytes(self) -> bytes:
        notes = {name: value for name, value in vars(self).items() if not isinstance(value, np.ndarray)}
        content = io.BytesIO()
        np.savez(content, state=self.state, kept=self.kept, notes=json.dumps(notes))
        return content.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Progress":
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            fields = dict(arrays)
        notes = json.loads(str(fields.pop("notes")))
        curve = [CurvePoint(*point) for point in notes.pop("curve")]
        return cls(**fields, **notes, curve=curve)
