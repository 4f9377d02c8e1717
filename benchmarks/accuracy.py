"""Accuracy on real cells that no contender saw, as means over seeds.

python -m benchmarks.accuracy [finished] [running] [young] [small] [first-100]

FADECAST_TEST_DATA names the data's folder. With --tune the test cells stay unread, and the training cells are split.
"""

import argparse
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.accuracy_contenders import CONTENDERS, SCREENING_CYCLE
from benchmarks.accuracy_fleets import read_cells, read_fleet, split, still_running, with_curves
from benchmarks.accuracy_scoring import Question, cell_scores, horizons_for, questions_about, typical_life
from infra.machine import usable_cores
from lstm.fade.history import CellHistory

LARGE_FLEETS = ("severson2019", "hust2022", "tju2022")
SMALL_FLEETS = ("nasa_pcoe", "calce_cs2", "oxford2017_checkups")
FOLDS = 4


class Scenario(NamedTuple):
    fleets: tuple[str, ...]
    contenders: tuple[str, ...]
    running_share: float = 0


SCENARIOS = {
    "finished": Scenario(LARGE_FLEETS, ("lstm", "mlp", "lightgbm", "line")),
    "running": Scenario(LARGE_FLEETS, ("lstm", "mlp", "lightgbm", "line"), running_share=2 / 3),
    # LightGBM cannot learn life from a fleet in which none has ended.
    "young": Scenario(LARGE_FLEETS, ("lstm", "line"), running_share=1),
    "small": Scenario(SMALL_FLEETS, ("lstm", "line")),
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
    parts = []
    for training, unseen in splits(trial):
        typical = typical_life(training)
        training = still_running(training, SCENARIOS[trial.scenario].running_share, trial.seed)
        forecaster = CONTENDERS[trial.contender](training, horizons_for(typical), trial.seed)
        if trial.scenario == "first-100":
            asked = [Question.at(cell, SCREENING_CYCLE, typical) for cell in unseen]
            parts.append(pd.Series({q.known.cell_id: forecaster(q).rul[1] - q.true_rul for q in asked}))
        elif asked := questions_about(unseen, typical):
            parts.append(cell_scores(asked, forecaster))
    by_cell = pd.concat(parts)
    if trial.scenario == "first-100":
        return ((by_cell**2).groupby(read_cells(trial.fleet)["published_split"]).mean() ** 0.5).add_prefix("rmse_")
    # A line has no bands to score.
    return by_cell.mean()[["soh_error", "life_error"]] if trial.contender == "line" else by_cell.mean()


def _use_one_core() -> None:
    from infra.launch.devices import limit_threads

    limit_threads(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all")
    parser.add_argument("--seeds", type=int, default=3)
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
            print(f"\n{name}\n{scores.groupby(groups, sort=False).mean().round(3).to_string(na_rep='')}", flush=True)


if __name__ == "__main__":
    main()
