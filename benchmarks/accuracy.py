"""Accuracy on real cells that no contender saw, as means over --seeds.

python -m benchmarks.accuracy [finished] [running] [labs] [second] [signals-5] [signals-20] [first-100]

finished    Every training cell has reached end of life.
running     Two thirds of the training cells are still on test.
labs        A new lab of eight cells, none of which has finished.
second      A young lot beside a finished one.
signals-N   Young cells with discharge curves or other signals, beside N finished cells.
first-100   Severson's cells, from their first 100 cycles.

FADECAST_TEST_DATA names the data's folder. With --tune the test cells stay unread, and the training cells are split.
"""

import argparse
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from multiprocessing import get_context
from statistics import mode
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.accuracy_contenders import CONTENDERS, WITH_BANDS
from benchmarks.accuracy_fleets import PYBAMM_FLEETS, read_cells, read_fleet, train_test_split, true_life, truncate_some
from benchmarks.accuracy_scoring import cases_at, horizons_of_life, median_life_of, origin_ages, score_cases
from fadecast.infra.machine import usable_cores
from fadecast.lstm.fade.cleaning import MIN_READINGS
from fadecast.lstm.fade.history import CellHistory

LARGE_FLEETS = (
    "severson2019", "hust2022", "tju2022", "sunwoda2025", "isu_ilcc2024", "mich_formation2021", "harris2017",
    "stanford_dynamic2024", "stroebl2024", "kit2024_storage",
)  # fmt: skip
SMALL_FLEETS = ("calce_cs2", "oxford2017_checkups", "nasa_pcoe")
FOLDS = 4
# For the scenario `labs`.
LAB_SIZE = 8
MAX_LABS = 4
# For the scenario `second`: the cells in each lot, how many labs are drawn, and the ages of the young lot.
LOT_SIZE = 10
LOT_DRAWS = 3
YOUNG_AGES_IN_LIVES = (1 / 16, 1 / 8, 1 / 4, 1 / 2)
FLEETS_WITH_CURVES = ("severson2019", *PYBAMM_FLEETS)
FLEETS_WITH_SIGNALS = ("severson2019", "hust2022", "tju2022", *PYBAMM_FLEETS)
# The number of labs that are drawn for the scenarios `signals-N`.
SIGNAL_DRAWS = 8
# Severson's curves end at this cycle, which is about an eighth of a life. Other fleets are scored at that share.
SEVERSON_CYCLE = 100
EARLY_SHARE_OF_LIFE = 1 / 8


class Scenario(NamedTuple):
    """One situation of a lab, with the fleets and contenders that are scored in it."""

    fleets: tuple[str, ...]
    contenders: tuple[str, ...]
    running_share: float = 0
    """The share of the training cells that are cut short, as if still on test."""
    finished_cells: int = 0
    """If not zero, each lab has only this many finished cells."""


SIGNAL_CONTENDERS = ("forecast", "on capacity", "lightgbm", "variance line")
SCENARIOS = {
    "finished": Scenario(LARGE_FLEETS + SMALL_FLEETS, ("night", "forecast", "lightgbm", "protocol median")),
    "running": Scenario(LARGE_FLEETS, ("night", "lightgbm"), running_share=2 / 3),
    # A lab that starts from nothing has no finished cell, so there is nothing to train on.
    "labs": Scenario(LARGE_FLEETS + SMALL_FLEETS, ("forecast", "power law", "line")),
    "second": Scenario(LARGE_FLEETS, ("forecast", "protocol median", "line")),
    "signals-5": Scenario(FLEETS_WITH_SIGNALS, SIGNAL_CONTENDERS, finished_cells=5),
    "signals-20": Scenario(FLEETS_WITH_SIGNALS, SIGNAL_CONTENDERS, finished_cells=20),
    "first-100": Scenario(("severson2019",), ("night", *SIGNAL_CONTENDERS)),
}


class Trial(NamedTuple):
    """One contender's run on one fleet, in one scenario and with one seed."""

    scenario: str
    fleet: str
    contender: str
    seed: int
    tune: bool
    """Whether to cross-validate on the training cells, and leave the test cells unread."""


def splits(trial: Trial) -> Iterator[tuple[list[CellHistory], list[CellHistory]]]:
    """Yield pairs of training and test cells: one split of a large fleet, or the folds of a cross-validation."""
    cells = read_fleet(trial.fleet)
    if trial.fleet in LARGE_FLEETS:
        cells, test_cells = train_test_split(trial.fleet, cells)
        if not trial.tune:
            yield cells, test_cells
            return
    for fold in range(FOLDS):
        training_cells = [cell for number, cell in enumerate(cells) if number % FOLDS != fold]
        yield training_cells, cells[fold::FOLDS]


def score(trial: Trial) -> pd.Series:
    """Run one trial, and return the mean of each score, in which every cell has the same weight."""
    if trial.scenario == "labs":
        scores = _score_new_labs(trial)
    elif trial.scenario == "second":
        scores = _score_second_lots(trial)
    elif SCENARIOS[trial.scenario].finished_cells:
        scores = _score_with_few_finished_cells(trial)
    else:
        scores = _score_after_training(trial)
    by_cell = pd.concat(scores).groupby(level=0).mean()
    squared_cycles = by_cell.pop("squared_cycles")
    if trial.scenario == "first-100":
        by_split = squared_cycles.groupby(read_cells(trial.fleet)["published_split"]).mean()
        return (by_split**0.5).add_prefix("rmse_")
    means = by_cell.mean()
    return means if trial.contender in WITH_BANDS else means[["soh_error", "life_error"]]


def _score_after_training(trial: Trial) -> Iterator[pd.DataFrame]:
    """Fit the contender to the training cells, and yield for each age the scores of all test cells at that age."""
    for training, test_cells in splits(trial):
        median_life = median_life_of(training)
        training = truncate_some(training, SCENARIOS[trial.scenario].running_share, trial.seed)
        predictor = CONTENDERS[trial.contender](training, horizons_of_life(median_life), trial.seed)
        ages = [SEVERSON_CYCLE] if trial.scenario == "first-100" else origin_ages(test_cells, median_life)
        for age in ages:
            yield score_cases(cases_at(test_cells, age, median_life), predictor)


def _score_new_labs(trial: Trial) -> Iterator[pd.DataFrame]:
    """Yield the scores at each age of small labs whose cells all started together, with no older cell to learn from."""
    cells = _finished_cells(trial.fleet)
    median_life = median_life_of(cells)
    order = np.random.default_rng(trial.seed).permutation(len(cells))
    for first in range(0, min(len(cells), LAB_SIZE * MAX_LABS), LAB_SIZE):
        lab = [cells[index] for index in order[first : first + LAB_SIZE]]
        for age in origin_ages(lab, median_life):
            yield _score_young_cells(trial, [], lab, age, median_life)


def _score_second_lots(trial: Trial) -> Iterator[pd.DataFrame]:
    """Yield the scores of a young lot at a few early ages, in labs whose earlier lot has finished."""
    cells = _finished_cells(trial.fleet)
    random = np.random.default_rng(trial.seed)
    for _ in range(LOT_DRAWS):
        drawn = [cells[index] for index in random.permutation(len(cells))[: 2 * LOT_SIZE]]
        old = [replace(cell, labels={**cell.labels, "lot": "old"}) for cell in drawn[::2]]
        new = [replace(cell, labels={**cell.labels, "lot": "new"}) for cell in drawn[1::2]]
        median_life = median_life_of(old)
        for share in YOUNG_AGES_IN_LIVES:
            yield _score_young_cells(trial, old, new, round(share * median_life), median_life)


def _score_with_few_finished_cells(trial: Trial) -> Iterator[pd.DataFrame]:
    """Yield the scores of up to ten young cells in each of several random labs that also have a few finished cells.

    All cells are of the fleet's commonest chemistry. The young ones are forecast from an eighth of the median life, or
    in Severson's fleet from cycle 100.
    """
    cells = _finished_cells(trial.fleet)
    random = np.random.default_rng(trial.seed)
    chemistry = mode(cell.labels["chemistry"] for cell in cells)
    cells = [cell for cell in cells if cell.labels["chemistry"] == chemistry]
    median_life = median_life_of(cells)
    finished = SCENARIOS[trial.scenario].finished_cells
    age = SEVERSON_CYCLE if trial.fleet == "severson2019" else round(EARLY_SHARE_OF_LIFE * median_life)
    for _ in range(SIGNAL_DRAWS):
        lab = [cells[index] for index in random.permutation(len(cells))]
        yield _score_young_cells(trial, lab[:finished], lab[finished : finished + LOT_SIZE], age, median_life)


def _score_young_cells(
    trial: Trial, old: list[CellHistory], new: list[CellHistory], age: int, median_life: float
) -> pd.DataFrame:
    """Return the scores of the `new` cells at one age, in a lab that also has the whole records of the `old` ones.

    New cells that have already ended by that age are not scored, but stay in the lab.
    """
    cases = cases_at(new, age, median_life)
    scored_ids = {case.known.cell_id for case in cases}
    others = [cell.until(age) for cell in new if cell.cell_id not in scored_ids]
    known = [*old, *(cell for cell in others if len(cell.cycle) >= MIN_READINGS)]
    return score_cases(cases, CONTENDERS[trial.contender](known, horizons_of_life(median_life), trial.seed))


def _finished_cells(fleet: str) -> list[CellHistory]:
    """Return those of the fleet's cells that have reached end of life."""
    return [cell for cell in read_fleet(fleet) if true_life(cell)]


def _use_one_core() -> None:
    """Limit this worker process to one thread, since trials run side by side."""
    from fadecast.infra.launch.devices import limit_threads

    limit_threads(1)


def _trials(scenario: str, args: argparse.Namespace) -> Iterator[Trial]:
    """Yield the scenario's trials for each fleet, contender and seed that the command line selects."""
    fleets = [fleet for fleet in SCENARIOS[scenario].fleets if fleet in args.fleets]
    contenders = [contender for contender in SCENARIOS[scenario].contenders if contender in args.only]
    for fleet, contender, seed in product(fleets, contenders, range(args.seeds)):
        if contender != "variance line" or fleet in FLEETS_WITH_CURVES:
            yield Trial(scenario, fleet, contender, seed, args.tune)


def _print_scores(scenario: str, trials: list[Trial], scores: pd.DataFrame) -> None:
    """Print the mean over seeds for each fleet and contender, and then each contender's median over the fleets."""
    groups = [np.array([trial.fleet for trial in trials]), np.array([trial.contender for trial in trials])]
    table = scores.groupby(groups, sort=False).mean().round(3)
    medians = table.groupby(level=1, sort=False).median()
    print(scenario, table.to_string(na_rep=""), "median of fleets", medians.to_string(na_rep=""), sep="\n", flush=True)


def main() -> None:
    """Run the scenarios that the command line names, and print a table for each."""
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
            trials = list(_trials(name, args))
            if trials:
                _print_scores(name, trials, pd.DataFrame(processes.map(score, trials)))


if __name__ == "__main__":
    main()
