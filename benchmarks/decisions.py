"""Replays real fleets as small labs that start from nothing, and scores the decisions against what then happened.

Run `python -m benchmarks.decisions [FLEET ...]`. docs/decisions.md explains the scores.
"""

import argparse
import zlib
from collections.abc import Iterator

import numpy as np
import pandas as pd

import fadecast
from benchmarks.decisions_fleets import FLEETS, PublicFleet, read_fleet
from benchmarks.decisions_knees import knee_scores
from fadecast.jobs.decisions.confidence import B10_SHARE
from fadecast.schemas.contract import Row

Scores = dict[str, float]

# A lab reviews its cells at each tenth of their median life.
REVIEWS_PER_LIFE = 10
# Its target is up to this factor above or below that median, so that most verdicts are far from obvious.
TARGET_RANGE = 1.5
# No test runs for more than this many median lives.
MAX_TEST_LIVES = 2
# A cell that has ended is still read for this share of its life, so that its end is seen.
OVERRUN = 0.1
# Groups are judged at these shares of the shortest life in the lab, when no cell has ended.
SHARES_OF_LIFE = (0.3, 0.6, 0.9)
# A comparison counts as confident if its probability is at least this, either way.
CONFIDENT = 0.9


def group_scores(fleet: PublicFleet, lab: list[str]) -> Iterator[Scores]:
    """Yield the scores of a lab's group forecasts at several ages, against what its cells went on to do."""
    cells = fleet.cells[fleet.cells["cell_id"].isin(lab)]
    lives = cells["cell_id"].map(fleet.lives)
    for share in SHARES_OF_LIFE:
        answer = fadecast.forecast(fleet.cycles_until(dict.fromkeys(lab, share * lives.min())), cells)
        (whole_lab,) = answer.group_life.query("group_by == 'fleet'").to_dict("records")
        if whole_lab["forecast_cells"] + whole_lab["finished_cells"] < len(lab):
            continue
        yield {"median_held": whole_lab["median_life_p10"] <= lives.median() <= whole_lab["median_life_p90"]}
        pairs = answer.group_comparisons.query("group_by == 'protocol'").to_dict("records")
        if len(pairs) == 1:
            (pair,) = pairs
            life_a = lives[cells["protocol"] == pair["group_a"]].median()
            life_b = lives[cells["protocol"] == pair["group_b"]].median()
            chance = pair["probability_a_outlasts_b"]
            is_sure = max(chance, 1 - chance) >= CONFIDENT
            yield {
                "ratio_held": pair["life_ratio_p10"] <= life_a / life_b <= pair["life_ratio_p90"],
                "brier": (chance - (life_a > life_b)) ** 2,
                "sure": is_sure,
                "right_when_sure": round(chance) == (life_a > life_b) if is_sure else np.nan,
            }


def advice_scores(fleet: PublicFleet, lab: list[str], random: np.random.Generator) -> Iterator[Scores]:
    """Replay a lab's test with a random target life, stopping each cell as soon as fadecast advises it.

    Yields for each cell whether it was stopped early, whether wrongly, and how much test time it used. Then it yields
    the scores of the lab's qualification verdicts.
    """
    lives = pd.Series(fleet.lives)[lab]
    median_life = lives.median()
    target = median_life * TARGET_RANGE ** random.uniform(-1, 1)
    cells = fleet.cells[fleet.cells["cell_id"].isin(lab)].assign(target_life=target)
    stopped_at: dict[str, float] = {}
    is_wrong = {}
    verdicts = {}
    review_ages = np.arange(1, REVIEWS_PER_LIFE * MAX_TEST_LIVES + 1) * median_life / REVIEWS_PER_LIFE
    for now in review_ages:
        states = np.where(cells["cell_id"].isin(stopped_at), "retired", "active")
        known = fleet.cycles_until({name: stopped_at.get(name, now) for name in lab})
        if known.empty:
            continue
        answer = fadecast.forecast(known, cells.assign(state=states))
        for row in answer.qualification.query("group_by == 'fleet'").to_dict("records"):
            verdicts[now] = row
        for cell in answer.cell_status.query("advice == 'stop'").to_dict("records"):
            name = cell["cell_id"]
            stopped_at[name] = now
            if now < min(lives[name], target):
                is_wrong[name] = (cell["target_probability"] > 0.5) != (lives[name] >= target)
        if all(name in stopped_at or now > (1 + OVERRUN) * lives[name] for name in lab):
            break
    for name, life in lives.items():
        yield {
            "stopped_early": name in is_wrong,
            "wrong_stops": is_wrong.get(name, np.nan),
            "used": min(stopped_at.get(name, now), life) / median_life,
            "to_target": min(life, target) / median_life,
            "to_end": life / median_life,
        }
    yield from verdict_scores(verdicts, share_short=(lives < target).mean())


def verdict_scores(verdicts: dict[float, Row], share_short: float) -> Iterator[Scores]:
    """Yield whether a lab ever got a wrong pass or fail, and whether each `not yet` was decided when predicted.

    A `not yet` verdict predicts, in `known_at_age`, the age by which it will become a pass or a fail.

    Args:
        verdicts: The lab's rows of `qualification`, by the age at which each was made.
        share_short: The share of its cells whose true life is shorter than the target.
    """
    given = {row["verdict"] for row in verdicts.values()}
    if share_short > B10_SHARE:
        yield {"wrong_passes": "pass" in given}
    else:
        yield {"wrong_fails": "fail" in given}
    for row in verdicts.values():
        if row["known_at_age"] > 0:
            due = next((age for age in verdicts if age >= row["known_at_age"]), max(verdicts))
            yield {"known_when_promised": verdicts[due]["verdict"] != "not yet"}


def score_fleet(name: str, labs: int, seed: int) -> Scores:
    """Draw `labs` random small sets of cells from a fleet, and return the mean scores of the decisions on them.

    The scores include the share of test time that the stopping advice saves, against running every cell to its target
    life and to its end of life.
    """
    fleet = read_fleet(name)
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    rows: list[Scores] = []
    for _ in range(labs):
        lab = fleet.draw_lab(random)
        rows += [*group_scores(fleet, lab), *advice_scores(fleet, lab, random)]
    means: Scores = pd.DataFrame(rows).astype(float).mean().to_dict()
    used = means.pop("used")
    return means | {
        "saved_on_target": 1 - used / means.pop("to_target"),
        "saved_on_end": 1 - used / means.pop("to_end"),
    }


def main() -> None:
    """Print the scores of the decisions and of the knees, by fleet."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fleets", nargs="*", default=FLEETS)
    parser.add_argument("--labs", type=int, default=10, help="labs drawn from each fleet")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    scores = pd.DataFrame({name: score_fleet(name, args.labs, args.seed) for name in args.fleets}).T
    scores.loc["mean of the fleets"] = scores.mean()
    print(scores.round(3).to_string(), end="\n\n")

    knees = pd.concat({name: pd.DataFrame(knee_scores(read_fleet(name))) for name in args.fleets})
    aggregations = {name: "median" if name in ("life_left_when_found", "onset_error") else "sum" for name in knees}
    by_fleet = knees.groupby(level=0).agg(aggregations)
    by_fleet.loc["all cells"] = knees.agg(aggregations)
    print(by_fleet.round(2).to_string())


if __name__ == "__main__":
    main()
