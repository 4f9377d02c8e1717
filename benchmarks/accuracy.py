"""Accuracy on real cells that no contender saw, as means over --seeds.

python -m benchmarks.accuracy [finished] [running] [labs] [second] [first-100]

FADECAST_TEST_DATA names the data's folder. With --tune the test cells stay unread, and the training cells are split.
"""

import argparse
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.accuracy_contenders import CONTENDERS, SCREENING_CYCLE
from benchmarks.accuracy_fleets import read_cells, read_fleet, split, still_running, true_life, with_curves
from benchmarks.accuracy_scoring import Answer, Question, cell_scores, horizons_for, questions_about, typical_life
from fadecast.infra.machine import usable_cores
from fadecast.lstm.fade.history import MIN_READINGS, CellHistory

LARGE_FLEETS = (
    "severson2019", "hust2022", "tju2022", "sunwoda2025", "isu_ilcc2024", "mich_formation2021", "harris2017",
    "stanford_dynamic2024", "stroebl2024", "kit2024_storage",
)  # fmt: skip
SMALL_FLEETS = ("calce_cs2", "oxford2017_checkups", "nasa_pcoe")
FOLDS = 4
LAB_SIZE, MOST_LABS = 8, 4
LOT_SIZE, LOT_DRAWS, YOUNG_AGES_IN_LIVES = 10, 3, (1 / 16, 1 / 8, 1 / 4, 1 / 2)


class Scenario(NamedTuple):
    fleets: tuple[str, ...]
    contenders: tuple[str, ...]
    running_share: float = 0


SCENARIOS = {
    "finished": Scenario(LARGE_FLEETS + SMALL_FLEETS, ("fadecast", "prior", "lightgbm", "as last time", "line")),
    "running": Scenario(LARGE_FLEETS, ("fadecast", "lightgbm"), running_share=2 / 3),
    # A lab that starts from nothing has no finished cell, so there is nothing to train on.
    "labs": Scenario(LARGE_FLEETS + SMALL_FLEETS, ("prior", "power law", "line")),
    "second": Scenario(LARGE_FLEETS, ("prior", "as last time", "line")),
    "first-100": Scenario(("severson2019",), ("pyramid",)),
}


class Trial(NamedTuple):
    scenario: str
    fleet: str
    contender: str
    seed: int
    tune: bool


def splits(trial: Trial) -> Iterator[tuple[list[CellHistory], list[CellHistory]]]:
    """Training and test cells. A fleet too small to split once has each quarter of its cells left out in turn."""
    cells = read_fleet(trial.fleet)
    if trial.contender == "pyramid":
        cells = with_curves(trial.fleet, cells)
    if trial.fleet in LARGE_FLEETS:
        cells, unseen = split(trial.fleet, cells)
        if not trial.tune:
            yield cells, unseen
            return
    for fold in range(FOLDS):
        yield [cell for number, cell in enumerate(cells) if number % FOLDS != fold], cells[fold::FOLDS]


def score(trial: Trial) -> pd.Series:
    ask = {"labs": _in_new_labs, "second": _beside_a_finished_lot}.get(trial.scenario, _after_training)
    by_cell = pd.concat(ask(trial))
    if trial.scenario == "first-100":
        return ((by_cell**2).groupby(read_cells(trial.fleet)["published_split"]).mean() ** 0.5).add_prefix("rmse_")
    has_bands = trial.contender not in ("line", "power law", "as last time")
    return by_cell.mean() if has_bands else by_cell.mean()[["soh_error", "life_error"]]


def _after_training(trial: Trial) -> Iterator[pd.DataFrame | pd.Series]:
    for training, unseen in splits(trial):
        typical = typical_life(training)
        training = still_running(training, SCENARIOS[trial.scenario].running_share, trial.seed)
        forecaster = CONTENDERS[trial.contender](training, horizons_for(typical), trial.seed)
        if trial.scenario == "first-100":
            asked = [Question.at(cell, SCREENING_CYCLE, typical) for cell in unseen]
            yield pd.Series({q.known.cell_id: forecaster(q).rul[1] - q.true_rul for q in asked})
        elif asked := questions_about(unseen, typical):
            yield cell_scores(asked, forecaster)


def _in_new_labs(trial: Trial) -> Iterator[pd.DataFrame]:
    """Cells that started together: each is asked about with the others cut off at the same age."""
    cells = [cell for cell in read_fleet(trial.fleet) if true_life(cell)]
    typical, order = typical_life(cells), np.random.default_rng(trial.seed).permutation(len(cells))
    for first in range(0, min(len(cells), LAB_SIZE * MOST_LABS), LAB_SIZE):
        lab = [cells[place] for place in order[first : first + LAB_SIZE]]

        def answer(question: Question, lab: list[CellHistory] = lab) -> Answer:
            known = [cell.until(question.known.cycle[-1]) for cell in lab]
            return CONTENDERS[trial.contender](known, question.horizons, trial.seed)(question)

        if asked := questions_about(lab, typical):
            yield cell_scores(asked, answer)


def _beside_a_finished_lot(trial: Trial) -> Iterator[pd.DataFrame]:
    """A young lot, asked about at a few early ages, in a lab whose earlier lot has finished."""
    cells, random = [cell for cell in read_fleet(trial.fleet) if true_life(cell)], np.random.default_rng(trial.seed)
    for _ in range(LOT_DRAWS):
        drawn = enumerate(cells[place] for place in random.permutation(len(cells))[: 2 * LOT_SIZE])
        lab = [replace(cell, labels={**cell.labels, "lot": ("old", "new")[place % 2]}) for place, cell in drawn]
        old, new, typical = lab[::2], lab[1::2], typical_life(lab[::2])
        for age in (round(share * typical) for share in YOUNG_AGES_IN_LIVES):
            young = [cell.until(age) for cell in new]
            asked = [Question.at(cell, age, typical) for cell in new if (true_life(cell) or 0) > age]
            if asked := [question for question in asked if len(question.known.cycle) >= MIN_READINGS]:
                known = [*old, *(cell for cell in young if len(cell.cycle) >= MIN_READINGS)]
                yield cell_scores(asked, CONTENDERS[trial.contender](known, horizons_for(typical), trial.seed))


def _use_one_core() -> None:
    from fadecast.infra.launch.devices import limit_threads

    limit_threads(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS, metavar="CONTENDER")
    parser.add_argument("--fleets", nargs="+", default=LARGE_FLEETS + SMALL_FLEETS, metavar="FLEET")
    parser.add_argument("--tune", action="store_true")
    args = parser.parse_args()
    if unknown := set(args.scenarios) - set(SCENARIOS):
        parser.error(f"there is no scenario {', '.join(sorted(unknown))}")
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with ProcessPoolExecutor(usable_cores(), get_context("spawn"), _use_one_core) as processes:
        for name in args.scenarios or SCENARIOS:
            trials = [
                Trial(name, fleet, contender, seed, args.tune)
                for fleet in SCENARIOS[name].fleets
                for contender in SCENARIOS[name].contenders
                for seed in range(args.seeds)
                if contender in args.only and fleet in args.fleets
            ]
            if not trials:
                continue
            scores = pd.DataFrame(processes.map(score, trials))
            groups = [np.array([trial.fleet for trial in trials]), np.array([trial.contender for trial in trials])]
            table = scores.groupby(groups, sort=False).mean().round(3)
            medians = table.groupby(level=1, sort=False).median()
            print(
                name, table.to_string(na_rep=""), "median of fleets", medians.to_string(na_rep=""), sep="\n", flush=True
            )


if __name__ == "__main__":
    main()
