"""The rows of `qualification`: whether the B10 life of cells like a group's meets the target."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

import numpy as np

from fadecast.jobs.decisions.groups import Group, days_after
from fadecast.jobs.decisions.lives import CellLife, Row
from fadecast.jobs.decisions.simulation import Draws, Simulation, as_days

CONFIDENCE = 0.9
# Scatter takes three cells to judge. From 22, counting the cells that fall short gives 90 % confidence with no curve.
FEWEST_FOR_WEIBULL, FEWEST_FOR_COUNTING = 3, 22
# A few lives can agree more closely by luck than cells ever do.
LEAST_SCATTER = 0.03
# A knee can come with no warning, so forecasts alone give no verdict until a cell has run this share of the target.
EARLIEST_SHARE_OF_TARGET = 0.5


def qualification_rows(
    groups: Sequence[Group], simulation: Simulation, targets: Mapping[str, float | None]
) -> Iterator[Row]:
    """Yields a row for each group whose cells have lives, and share a target."""
    for group in groups:
        cells = sorted((cell for cell in group.cells if cell.life), key=lambda cell: cell.life or ())
        target, *others = {targets[cell.cell_id] for cell in cells} or {None}
        if target and not others:
            chance = _chance(np.stack([simulation.lives[cell.cell_id] for cell in cells]), target)
            row = {"group_name": group.name, "cells": len(cells), "target_life": target, "b10_probability": chance}
            yield row | _verdict(cells, target, chance)


def _chance(lives: Draws, target: float) -> float:
    """Returns the probability that nine in ten of all such cells reach the target, from [cells, draws] of lives."""
    random, (count, draws) = np.random.default_rng(0), lives.shape
    if not FEWEST_FOR_WEIBULL <= count < FEWEST_FOR_COUNTING:
        short = (lives < target).sum(axis=0)
        return float(np.mean(random.beta(short + 0.5, count - short + 0.5) <= 0.1))
    # How many standard deviations a sample's mean log life lies above the true B10 is alike for every Weibull.
    standard, log_lives = np.log(random.weibull(1, (count, draws))), np.log(lives)
    deviations = (standard.mean(axis=0) - np.log(-np.log(0.9))) / standard.std(axis=0)
    log_b10 = log_lives.mean(axis=0) - deviations * np.maximum(log_lives.std(axis=0), LEAST_SCATTER)
    return float(np.mean(log_b10 >= np.log(target)))


def _verdict(cells: Sequence[CellLife], target: float, chance: float) -> Row:
    earliest, unit = EARLIEST_SHARE_OF_TARGET * target, cells[0].unit
    short = sum(cell.measured_life is not None and cell.measured_life < target for cell in cells)
    reached = sum((cell.measured_life or cell.age) >= target for cell in cells)
    running = [cell for cell in cells if cell.remaining and cell.declared.get("state") != "retired"]
    has_run_far = any(cell.age >= earliest for cell in cells)
    evidence = f"So far {reached:,} of {len(cells):,} reached {target:,.0f} {unit}, and {short:,} ended short of it."
    if chance >= CONFIDENCE and has_run_far:
        return {"verdict": "pass", "reason": evidence}
    if chance <= 1 - CONFIDENCE and (has_run_far or short):
        return {"verdict": "fail", "reason": evidence}
    if not running:
        return {"verdict": "not yet", "reason": f"{evidence} No cell is still running, so it takes more cells."}
    if not 1 - CONFIDENCE < chance < CONFIDENCE:
        reason = f"No cell has run {earliest:,.0f} {unit} yet, and until then the forecasts may change."
        return {"verdict": "not yet", "reason": reason} | _when(running, earliest)
    at_medians = _chance(np.repeat([[cell.life[1]] for cell in cells if cell.life], 1000, axis=1), target)
    if 1 - CONFIDENCE < at_medians < CONFIDENCE:
        evidence += " If the cells end as forecast, it will take more of them to tell."
    is_before_target = median(cell.age for cell in running) < target
    return {"verdict": "not yet", "reason": evidence} | _when(running, target if is_before_target else np.inf)


def _when(running: Sequence[CellLife], age: float) -> Row:
    """Returns the age and the day by which half of the running cells have got to `age`, or have ended."""
    ages, days = [], []
    for cell in running:
        if cell.remaining:
            to_go = min(max(age - cell.age, 0), cell.remaining[1])
            ages.append(cell.age + to_go)
            if cell.days_left:
                days.append(as_days(np.array(to_go), cell.remaining, cell.days_left).item())
    day = days_after(running[0].row["run_date"], max(median(days), 0)) if days else None
    return {"known_at_age": median(ages), "known_on": day}
