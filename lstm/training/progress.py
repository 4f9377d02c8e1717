"""How far a training run has come, which is what a checkpoint holds."""

import io
import json
import math
from dataclasses import dataclass, field

import numpy as np

from fadecast.lstm.training.job import CurvePoint
from fadecast.lstm.training.optimiser import OptimiserState
from fadecast.schemas.arrays import Floats


@dataclass
class TrainingProgress:
    """Everything that is needed to resume training. The step alone fixes the learning rate and the next batch."""

    state: OptimiserState
    kept_weights: Floats
    """[members, parameters]: the weights to return, which are the best with early stopping, and else the latest."""
    warm_started: bool
    kept_loss: float = math.nan
    """The held-out loss of `kept_weights`."""
    kept_step: int = 0
    """The step at which `kept_weights` were kept."""
    step: int = 0
    curve: list[CurvePoint] = field(default_factory=list)

    @classmethod
    def initial(cls, weights: Floats, warm_started: bool) -> "TrainingProgress":
        """Return the progress of a run that is about to start from these weights, [members, parameters]."""
        return cls(OptimiserState.initial(weights), weights, warm_started)

    def is_best(self, held_out_loss: float) -> bool:
        """Return whether this loss is lower than that of `kept_weights`, or either loss is NaN.

        A loss is NaN before the first scoring, and whenever no cell is held out. The newest weights are then kept.
        """
        return held_out_loss < self.kept_loss or math.isnan(held_out_loss) or math.isnan(self.kept_loss)

    def keep_current_weights(self, held_out_loss: float) -> None:
        """Make the current weights, which have this loss, the ones that training will return."""
        self.kept_weights = self.state.weights.copy()
        self.kept_loss = held_out_loss
        self.kept_step = self.step

    def is_out_of_patience(self, patience_steps: int | None) -> bool:
        """Return whether `patience_steps` have passed since weights were last kept. With None they never have."""
        return patience_steps is not None and self.step - self.kept_step >= patience_steps

    def to_bytes(self) -> bytes:
        """Return the progress as the content of an .npz file."""
        metadata = {
            "warm_started": self.warm_started,
            "kept_loss": self.kept_loss,
            "kept_step": self.kept_step,
            "step": self.step,
            "curve": self.curve,
        }
        content = io.BytesIO()
        np.savez(content, state=np.stack(self.state), kept=self.kept_weights, notes=json.dumps(metadata))
        return content.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "TrainingProgress":
        """Return the progress that `to_bytes` has written."""
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            metadata = json.loads(str(arrays["notes"]))
            curve = [CurvePoint(*point) for point in metadata.pop("curve")]
            return cls(OptimiserState(*arrays["state"]), arrays["kept"], curve=curve, **metadata)
