"""Reference cells: the cells of one family that have aged enough to show what each signal says of life."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.signals import CURVE_SHIFT, CURVE_SIGNALS, Signal, signals_of

MIN_REFERENCES, MAX_REFERENCES = 4, 64
# This many younger cells are read as well. The older of them may join the fit, and all show what is usual in their lot.
MAX_YOUNGER_CELLS = 32
# A table with more columns than this gives only the signals that most cells have.
MAX_SIGNALS = 64
# Lives are compared at one loss of SOH: the deepest in this range that several reference cells have reached.
# So no threshold enters, and one forecast still serves them all.
MIN_COMPARED_LOSS, MAX_COMPARED_LOSS = 0.04, 0.2


@dataclass(frozen=True)
class References:
    """The reference cells of one family."""

    histories: Sequence[CellHistory]
    """Without their discharge curves, which are large."""
    signals: Sequence[Mapping[str, Signal]]
    """Each cell's signals, by name."""
    signal_names: Sequence[str]
    """The signals that at least `MIN_REFERENCES` of the cells have."""
    compared_loss: float
    """The loss of SOH since a cell's first reading at which its life is taken, to compare it with the others'."""

    @classmethod
    def of(cls, histories: Sequence[CellHistory]) -> "References | None":
        """Return the references among these cells, or None if too few have signals or have faded enough."""
        signals = {history.cell_id: signals_of(history) for history in histories}
        histories = [history for history in histories if signals[history.cell_id]]
        counts = Counter(name for cell in signals.values() for name in cell)
        names = [name for name, count in counts.items() if count >= MIN_REFERENCES]
        if not names:
            return None
        losses = sorted((history.clean_soh[0] - history.clean_soh[-1] for history in histories), reverse=True)
        compared_loss = min(float(losses[MIN_REFERENCES - 1]), MAX_COMPARED_LOSS)
        if compared_loss < MIN_COMPARED_LOSS:
            return None
        names.sort(key=lambda name: (name not in CURVE_SIGNALS, -counts[name], name))
        return cls(
            histories=[replace(history, curves=None) for history in histories],
            signals=[signals[history.cell_id] for history in histories],
            signal_names=names[:MAX_SIGNALS],
            compared_loss=compared_loss,
        )

    @cached_property
    def level_names(self) -> set[str]:
        """The names of the signals that are absolute values, such as resistance, and not changes since early life."""
        return {name for signals in self.signals for name, signal in signals.items() if signal.is_level}

    @property
    def has_curves(self) -> bool:
        """Whether enough of the cells have discharge curves to learn from them."""
        return CURVE_SHIFT in self.signal_names

    def compared_soh(self, history: CellHistory) -> float:
        """Return the cell's first SOH less `compared_loss`.

        The regression on signals takes the age at which a cell falls to this SOH as its life.
        """
        return float(history.clean_soh[0]) - self.compared_loss
