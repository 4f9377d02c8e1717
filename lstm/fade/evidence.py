"""Says in plain sentences what a forecast rests on."""

from collections.abc import Sequence

import numpy as np

from fadecast.lstm.fade.correction import SignalEffects
from fadecast.lstm.fade.summary import CellSummary
from fadecast.schemas.sentences import join_with_and

# A signal is named if it moved the life by this share or more.
MIN_NAMED_CHANGE = 0.01
MAX_NAMED_SIGNALS = 3


def describe_evidence(siblings: Sequence[CellSummary], effects: SignalEffects | None, is_tuned: bool) -> str:
    """Return sentences that name the siblings with their lives, and the signals that moved the forecast."""
    sentences = []
    if siblings:
        sentences.append(f"It leans on {join_with_and([_describe_sibling(cell) for cell in siblings])}.")
    if effects and abs(life_change(effects)) >= MIN_NAMED_CHANGE:
        sentences.append(_signals_sentence(effects))
    if not sentences:
        model = "the model that was tuned on this lab" if is_tuned else "the prior"
        sentences.append(f"It rests on its own capacity and on {model} alone: no other cell had a say.")
    elif effects and abs(life_change(effects)) < MIN_NAMED_CHANGE:
        sentences.append(f"Its signals, set against those of {effects.reference_count} older cells, did not move it.")
    return " ".join(sentences)


def life_change(effects: SignalEffects) -> float:
    """Return the share by which all signals together changed the median life: -0.2 for a fifth shorter."""
    return float(np.expm1(sum(effects.log_changes.values())))


def _describe_sibling(cell: CellSummary) -> str:
    """Return a sibling's id with its life, or with its last SOH if its life has not ended."""
    unit = "day" if cell.counts_days else "cycle"
    if cell.life:
        return f"{cell.cell_id} (lasted {cell.life:,} {unit}s)"
    return f"{cell.cell_id} ({100 * cell.trace.soh[-1]:.0f} % at {unit} {cell.last_cycle:,})"


def _signals_sentence(effects: SignalEffects) -> str:
    """Return the sentence that says how far the signals moved the life, and which of them moved it most."""
    changes = {name: float(np.expm1(change)) for name, change in effects.log_changes.items()}
    largest = sorted(changes, key=lambda name: -abs(changes[name]))[:MAX_NAMED_SIGNALS]
    named = [name for name in largest if abs(changes[name]) >= MIN_NAMED_CHANGE] or largest[:1]
    parts = join_with_and([f"{name} ({100 * changes[name]:+.0f} %)" for name in named])
    total = life_change(effects)
    direction = "longer" if total > 0 else "shorter"
    return (
        f"Its signals, set against those of {effects.reference_count} older cells, "
        f"make its life {100 * abs(total):.0f} % {direction}: {parts}."
    )
