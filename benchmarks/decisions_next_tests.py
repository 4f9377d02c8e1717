"""Scores `next_tests` on real designed experiments, against picking protocols at random and evenly.

Run `python -m benchmarks.decisions_next_tests [FLEET ...]`. docs/decisions.md explains the scores.
"""

import argparse
import zlib
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

import fadecast
from benchmarks.decisions_conditions import FLEETS
from benchmarks.decisions_fleets import CONDITION_COLUMNS, PublicFleet, read_fleet
from fadecast.jobs.decisions.conditions import stresses_of

# A lab has run this many protocols with two cells each, and has the channels for as many again.
PROTOCOLS = 4
REPLICATES = 2
CHANNELS = PROTOCOLS * REPLICATES
# The conditions in use are those of a protocol from this longest-lived share. That protocol may not be tested.
MILDEST_SHARE = 0.5

Plan = Mapping[str, int]
"""The number of cells by protocol."""


def plan_evenly(conditions: pd.DataFrame, tested: list[str]) -> Plan:
    """Return a space-filling plan: each protocol in turn is the one furthest from all those tested or picked."""
    stresses = pd.DataFrame(stresses_of(conditions.to_dict("records")), conditions.index)
    scaled = (stresses / stresses.std()).replace([np.inf, -np.inf], np.nan).dropna(axis="columns")
    taken = list(tested)
    for _ in range(PROTOCOLS):
        distances = pd.concat([((scaled - scaled.loc[name]) ** 2).sum(axis=1) for name in taken], axis=1)
        taken.append(distances.min(axis=1).drop(taken).idxmax())
    return dict.fromkeys(taken[len(tested) :], REPLICATES)


def run_tests(fleet: PublicFleet, plan: Plan, duration: float) -> fadecast.Answer:
    """Return fadecast's forecast from the real records of the planned cells, cut off at the age `duration`.

    If the fleet has fewer cells of a protocol than the plan asks for, all of them are used.
    """
    by_protocol = fleet.all_cells[fleet.all_cells["cell_id"].isin(fleet.cycles["cell_id"])].groupby("protocol")
    cells = pd.concat(by_protocol.get_group(name).head(count) for name, count in plan.items())
    return fadecast.forecast(fleet.cycles_until(dict.fromkeys(cells["cell_id"], duration)), cells)


def score_random_lab(fleet: PublicFleet, random: np.random.Generator) -> Iterator[dict[str, float | str]]:
    """Draw a lab that has tested a few protocols, and yield a row of scores for each way of choosing its next tests.

    The scores are of the life that it then predicts for a mild protocol that it has never tested.
    """
    cells = fleet.all_cells[fleet.all_cells["cell_id"].isin(fleet.cycles["cell_id"])]
    conditions = cells.filter([*CONDITION_COLUMNS, "protocol"]).groupby("protocol").median().dropna(axis="columns")
    lives = cells["cell_id"].map(fleet.lives).fillna(np.inf).groupby(cells["protocol"]).median()
    lives = lives[np.isfinite(lives)]
    use = random.choice(lives.index[lives >= lives.quantile(1 - MILDEST_SHARE)])
    asked = conditions.loc[[use]]
    conditions = conditions.drop(use)
    order = list(random.permutation(conditions.index))
    first = dict.fromkeys(order[:PROTOCOLS], REPLICATES)
    offered = conditions.loc[order[PROTOCOLS:]]
    duration = float(np.median(list(fleet.lives.values())))

    before = run_tests(fleet, first, duration)
    proposed = before.next_tests(asked, CHANNELS, duration, candidates=offered)
    named = proposed.merge(offered.reset_index().drop_duplicates(list(offered)), on=list(offered))
    plans = {
        "no more tests": {},
        "at random": dict.fromkeys(offered.index[:PROTOCOLS], REPLICATES),
        "evenly": plan_evenly(conditions, list(first)),
        "next_tests": named.groupby("protocol")["cells"].sum().to_dict(),
    }
    for way, plan in plans.items():
        after = run_tests(fleet, first | dict(plan), duration) if plan else before
        predicted = after.life_at(asked).iloc[0]
        yield {
            "way": way,
            "error": 100 * abs(np.log(predicted["life_p50"] / lives[use])),
            "log_band": np.log(predicted["life_p90"] / predicted["life_p10"]),
            "held": float(predicted["life_p10"] <= lives[use] <= predicted["life_p90"]),
            "cells": len(after.cell_status),
            "promised": proposed["narrowing"].iloc[-1] if way == "next_tests" else np.nan,
            "narrowed": 1 - _log_band_width(after, asked, duration) / _log_band_width(before, asked, duration),
        }


def _log_band_width(answer: fadecast.Answer, use: pd.DataFrame, duration: float) -> float:
    """Return log(P90 / P10) of the median life under the conditions `use`, which `next_tests` tries to reduce."""
    return float(np.log(answer.next_tests(use, 1, duration, candidates=use)["band_now"].iloc[0]))


def main() -> None:
    """Print the error of the life in use after each way of choosing the next tests."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fleets", nargs="*", default=FLEETS)
    parser.add_argument("--labs", type=int, default=20, help="labs drawn from each fleet")
    args = parser.parse_args()
    rows = []
    for name in args.fleets:
        fleet = read_fleet(name)
        random = np.random.default_rng(zlib.crc32(name.encode()))
        for lab in range(args.labs):
            rows += [{"fleet": name, "lab": lab} | row for row in score_random_lab(fleet, random)]
    scores = pd.DataFrame(rows).set_index(["fleet", "lab", "way"])
    errors = scores["error"].unstack()
    print(errors.groupby("fleet").mean().round(1).to_string(), end="\n\n")
    print(scores.groupby("way").mean().round(2).to_string(), end="\n\n")
    gains = errors.drop(columns="next_tests").sub(errors["next_tests"], axis="index")
    print("Error above that of next_tests:", gains.agg(["mean", "sem"]).round(1).to_string(), sep="\n")


if __name__ == "__main__":
    main()
