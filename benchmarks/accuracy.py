"""Accuracy on real cells that no contender saw, as means over --seeds.

python -m benchmarks.accuracy [finished] [running] [labs] [second] [signals-5] [signals-20] [first-100]

FADECAST_TEST_DATA names the data's folder. With --tune the test cells stay unread, and the training cells are split.
"""

import argparse
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from statistics import mode
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.accuracy_contenders import CONTENDERS, WITH_BANDS
from benchmarks.accuracy_fleets import PYBAMM_FLEETS, read_cells, read_fleet, split, still_running, true_life
from benchmarks.accuracy_scoring import horizons_for, look_ages, marks, questions_at, typical_life
from fadecast.infra.machine import usable_cores
from fadecast.lstm.fade.cleaning import MIN_READINGS
from fadecast.lstm.fade.history import CellHistory

LARGE_FLEETS = (
    "severson2019", "hust2022", "tju2022", "sunwoda2025", "isu_ilcc2024", "mich_formation2021", "harris2017",
    "stanford_dynamic2024", "stroebl2024", "kit2024_storage",
)  # fmt: skip
SMALL_FLEETS = ("calce_cs2", "oxford2017_checkups", "nasa_pcoe")
FOLDS = 4
LAB_SIZE, MOST_LABS = 8, 4
LOT_SIZE, LOT_DRAWS, YOUNG_AGES_IN_LIVES = 10, 3, (1 / 16, 1 / 8, 1 / 4, 1 / 2)
FLEETS_WITH_CURVES = ("severson2019", *PYBAMM_FLEETS)
FLEETS_WITH_SIGNALS = ("severson2019", "hust2022", "tju2022", *PYBAMM_FLEETS)
SIGNAL_DRAWS = 8
# Severson's curves end at this cycle, which is about an eighth of a life. Other fleets are asked at that share.
SEVERSON_CYCLE = 100


class Scenario(NamedTuple):
    fleets: tuple[str, ...]
    contenders: tuple[str, ...]
    running_share: float = 0
    finished_cells: int = 0


SIGNAL_CONTENDERS = ("forecast", "on capacity", "lightgbm", "variance line")
SCENARIOS = {
    "finished": Scenario(LARGE_FLEETS + SMALL_FLEETS, ("night", "forecast", "lightgbm", "as last time")),
    "running": Scenario(LARGE_FLEETS, ("night", "lightgbm"), running_share=2 / 3),
    # A lab that starts from nothing has no finished cell, so there is nothing to train on.
    "labs": Scenario(LARGE_FLEETS + SMALL_FLEETS, ("forecast", "power law", "line")),
    "second": Scenario(LARGE_FLEETS, ("forecast", "as last time", "line")),
    "signals-5": Scenario(FLEETS_WITH_SIGNALS, SIGNAL_CONTENDERS, finished_cells=5),
    "signals-20": Scenario(FLEETS_WITH_SIGNALS, SIGNAL_CONTENDERS, finished_cells=20),
    "first-100": Scenario(("severson2019",), ("night", *SIGNAL_CONTENDERS)),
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
    if trial.fleet in LARGE_FLEETS:
        cells, unseen = split(trial.fleet, cells)
        if not trial.tune:
            yield cells, unseen
            return
    for fold in range(FOLDS):
        yield [cell for number, cell in enumerate(cells) if number % FOLDS != fold], cells[fold::FOLDS]


def score(trial: Trial) -> pd.Series:
    """Returns the mean of each score, in which every cell weighs the same."""
    ask = {"labs": _in_new_labs, "second": _beside_a_finished_lot}.get(trial.scenario, _after_training)
    if SCENARIOS[trial.scenario].finished_cells:
        ask = _young_beside_finished_cells
    by_cell = pd.concat(ask(trial)).groupby(level=0).mean()
    squared_cycles = by_cell.pop("squared_cycles")
    if trial.scenario == "first-100":
        return (squared_cycles.groupby(read_cells(trial.fleet)["published_split"]).mean() ** 0.5).add_prefix("rmse_")
    return by_cell.mean() if trial.contender in WITH_BANDS else by_cell.mean()[["soh_error", "life_error"]]


def _after_training(trial: Trial) -> Iterator[pd.DataFrame]:
    """The unseen cells start together, beside the training cells."""
    for training, unseen in splits(trial):
        typical = typical_life(training)
        training = still_running(training, SCENARIOS[trial.scenario].running_share, trial.seed)
        forecaster = CONTENDERS[trial.contender](training, horizons_for(typical), trial.seed)
        for age in [SEVERSON_CYCLE] if trial.scenario == "first-100" else look_ages(unseen, typical):
            yield marks(questions_at(unseen, age, typical), forecaster)


def _in_new_labs(trial: Trial) -> Iterator[pd.DataFrame]:
    """Cells that started together, with nothing else in the lab."""
    cells = [cell for cell in read_fleet(trial.fleet) if true_life(cell)]
    typical, order = typical_life(cells), np.random.default_rng(trial.seed).permutation(len(cells))
    for first in range(0, min(len(cells), LAB_SIZE * MOST_LABS), LAB_SIZE):
        lab = [cells[index] for index in order[first : first + LAB_SIZE]]
        for age in look_ages(lab, typical):
            yield _look(trial, [], lab, age, typical)


def _beside_a_finished_lot(trial: Trial) -> Iterator[pd.DataFrame]:
    """A young lot, asked about at a few early ages, in a lab whose earlier lot has finished."""
    cells, random = [cell for cell in read_fleet(trial.fleet) if true_life(cell)], np.random.default_rng(trial.seed)
    for _ in range(LOT_DRAWS):
        drawn = enumerate(cells[index] for index in random.permutation(len(cells))[: 2 * LOT_SIZE])
        lab = [replace(cell, labels={**cell.labels, "lot": ("old", "new")[index % 2]}) for index, cell in drawn]
        old, new, typical = lab[::2], lab[1::2], typical_life(lab[::2])
        for share in YOUNG_AGES_IN_LIVES:
            yield _look(trial, old, new, round(share * typical), typical)


def _young_beside_finished_cells(trial: Trial) -> Iterator[pd.DataFrame]:
    """Up to ten cells at an eighth of a life, beside some finished ones of the fleet's commonest chemistry."""
    cells, random = [cell for cell in read_fleet(trial.fleet) if true_life(cell)], np.random.default_rng(trial.seed)
    chemistry = mode(cell.labels["chemistry"] for cell in cells)
    cells = [cell for cell in cells if cell.labels["chemistry"] == chemistry]
    typical, finished = typical_life(cells), SCENARIOS[trial.scenario].finished_cells
    age = SEVERSON_CYCLE if trial.fleet == "severson2019" else round(typical / 8)
    for _ in range(SIGNAL_DRAWS):
        lab = [cells[index] for index in random.permutation(len(cells))]
        yield _look(trial, lab[:finished], lab[finished : finished + LOT_SIZE], age, typical)


def _look(trial: Trial, old: list[CellHistory], new: list[CellHistory], age: int, typical: float) -> pd.DataFrame:
    """Scores the answers about the `new` cells at one age. Those that cannot be asked about are in the lab too."""
    questions = questions_at(new, age, typical)
    asked = {question.known.cell_id for question in questions}
    others = [cell.until(age) for cell in new if cell.cell_id not in asked]
    known = [*old, *(cell for cell in others if len(cell.cycle) >= MIN_READINGS)]
    return marks(questions, CONTENDERS[trial.contender](known, horizons_for(typical), trial.seed))


def _use_one_core() -> None:
    from fadecast.infra.launch.devices import limit_threads

    limit_threads(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS, metavar="CONTENDER")
    parser.add_argument("--fleets", nargs="+", default=LARGE_FLEETS + SMALL_FLEETS + PYBAMM_FLEETS, metavar="FLEET")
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
                if contender != "variance line" or fleet in FLEETS_WITH_CURVES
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
