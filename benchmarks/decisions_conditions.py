"""Scores `life_at` on real designed experiments, by hiding cells and asking for their lives.

Run `python -m benchmarks.decisions_conditions [FLEET ...]`. docs/conditions.md explains the scores.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.accuracy_scoring import MISS_PENALTY
from benchmarks.decisions_fleets import CONDITION_COLUMNS, PublicFleet, read_fleet
from fadecast.jobs.api.in_memory_forecast import forecast_tables
from fadecast.jobs.api.keywords import parse_forecast_day, settings_from
from fadecast.jobs.api.log_input import read_input_tables
from fadecast.jobs.decisions.life_in_use import lives_at
from fadecast.jobs.decisions.life_model import Priors
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.jobs.decisions.read_lives import read_lives
from fadecast.schemas.settings.use import Use

FLEETS = ("isu_ilcc2024", "stroebl2024", "kit2024_storage", "kit2024_cycling", "uconn_lfp2024")
DESIGNED_FLEETS = (*FLEETS, "warwick_storage2024")
# These have cells both at room temperature and at 35 °C or above.
HOT_FLEETS = (
    *("stroebl2024", "kit2024_storage", "kit2024_cycling", "warwick_storage2024"),
    *("tju2022", "sunwoda2025", "mich_formation2021"),
)
HOT_FROM_C = 35
ROOM_C = (20, 26)
FOLDS = 4
# The cells that are not hidden are shown up to these shares of the fleet's median life.
SHARES_OF_LIFE = (0.5, 1.5)
# The values among which the priors are chosen.
ACTIVATION_ENERGIES_EV = (0.2, 0.35)
PLATING_LOG_RATES = (-2.0, -1.0, 0.0)
READINGS_WEIGHTS = (0.0, 0.5)
WIDENINGS = (1.1, 1.25)


@dataclass(frozen=True)
class ConditionTrial:
    """The training cells as they stood at one age, and the held-out cells whose lives are to be predicted."""

    fleet: str
    hidden: str
    """Which cells are hidden: `between` the tested protocols, the `milder` ones, or those at `room` temperature."""
    shown: list[CellLife]
    asked: list[Use]
    true_lives: np.ndarray


def splits(name: str, fleet: PublicFleet) -> Iterator[tuple[str, "pd.Series[bool]", "pd.Series[bool]"]]:
    """Yield each split of a fleet into training cells and held-out cells whose lives are to be predicted.

    Each is the kind of split, a mask of the training cells, and a mask of the held-out cells. The kind says what is
    held out: one cross-validation fold of the protocols ("between"), the longest-lived protocols ("milder"), or the
    cells at room temperature, with only hot ones to train on ("room").
    """
    cells = fleet.all_cells
    if name in DESIGNED_FLEETS:
        lives = cells["cell_id"].map(fleet.lives).fillna(np.inf).groupby(cells["protocol"]).median()
        for fold in range(FOLDS):
            is_hidden = cells["protocol"].isin(lives.index[fold::FOLDS])
            yield "between", ~is_hidden, is_hidden
        upper_quartile_life = lives[np.isfinite(lives)].quantile(0.75)
        is_hidden = cells["protocol"].isin(lives.index[lives >= upper_quartile_life])
        yield "milder", ~is_hidden, is_hidden
    if name in HOT_FLEETS:
        is_hot = cells["temperature_c"] >= HOT_FROM_C
        is_tested_chemistry = cells["chemistry"].isin(cells["chemistry"][is_hot])
        yield "room", is_hot, cells["temperature_c"].between(*ROOM_C) & is_tested_chemistry


def trials(name: str) -> Iterator[ConditionTrial]:
    """Yield a trial for each split of the named fleet, with its records cut at each of `SHARES_OF_LIFE`.

    The training cells are forecast here, once, so that trying many priors does not repeat that work.
    """
    fleet = read_fleet(name)
    settings = settings_from({})
    for hidden, is_shown, is_asked in splits(name, fleet):
        shown = fleet.all_cells[is_shown]
        asked = fleet.all_cells[is_asked & fleet.all_cells["cell_id"].isin(fleet.lives)]
        uses = [Use(**row.dropna()) for _, row in asked.filter(["chemistry", *CONDITION_COLUMNS]).iterrows()]
        for share in SHARES_OF_LIFE:
            now = share * float(np.median(list(fleet.lives.values())))
            logs = read_input_tables(fleet.cycles_until(dict.fromkeys(shown["cell_id"], now)), shown, settings)
            tables = forecast_tables(logs, parse_forecast_day(None), settings.life)
            lives = read_lives(tables["cell_status"], tables["cells"], settings.life)
            yield ConditionTrial(name, hidden, lives, uses, asked["cell_id"].map(fleet.lives).to_numpy())


def scores(all_trials: Sequence[ConditionTrial], priors: Priors) -> pd.DataFrame:
    """Return the mean scores of the lives predicted for the held-out cells, by kind of split and by fleet."""
    frames = []
    for trial in all_trials:
        predicted = pd.DataFrame(lives_at(LifeModels(trial.shown, priors), trial.asked))
        # Each percentile's error, as 100 times the log of its ratio to the true life.
        low, median, high = (100 * np.log(predicted[f"life_p{p}"] / trial.true_lives) for p in (10, 50, 90))
        columns = {
            "error": abs(median),
            "bias": median,
            "interval_score": high - low + MISS_PENALTY * (low.clip(lower=0) - high.clip(upper=0)),
            "held": (low <= 0) & (high >= 0),
            "below_p10": low > 0,
        }
        frames.append(pd.DataFrame({"hidden": trial.hidden, "fleet": trial.fleet} | columns))
    return pd.concat(frames).groupby(["hidden", "fleet"]).mean()


def candidate_priors() -> Iterator[Priors]:
    """Yield the life model's priors for every combination of the candidate values of four of their parameters."""
    priors = Priors()
    mixes = product(ACTIVATION_ENERGIES_EV, PLATING_LOG_RATES, READINGS_WEIGHTS, WIDENINGS)
    for energy, log_rate, readings_weight, widening in mixes:
        energy_prior = priors.cycle_ageing.activation_energy_ev._replace(mean=energy)
        yield replace(
            priors,
            cycle_ageing=priors.cycle_ageing._replace(activation_energy_ev=energy_prior),
            plating=priors.plating._replace(log_rate=priors.plating.log_rate._replace(mean=log_rate)),
            readings_weight=readings_weight,
            widening=widening,
        )


def left_out_scores(all_trials: Sequence[ConditionTrial]) -> pd.DataFrame:
    """Return each fleet's scores under the priors that have the best interval score on the other studies' fleets.

    It also prints the priors that are chosen for each fleet, and those that are best on all of them.
    """
    by_priors = {priors: scores(all_trials, priors) for priors in candidate_priors()}

    def best_without(study: str | None) -> Priors:
        """Return the priors with the best interval score when this study's fleets are left out."""

        def cost(priors: Priors) -> float:
            """Return the mean interval score of these priors on the other studies."""
            table = by_priors[priors].reset_index()
            others = table[table["fleet"].map(_study_of) != study]
            return float(others.groupby("hidden")["interval_score"].mean().mean())

        return min(by_priors, key=cost)

    print("Best on all fleets:", _describe_priors(best_without(None)))
    tables = []
    for fleet in dict.fromkeys(trial.fleet for trial in all_trials):
        chosen = best_without(_study_of(fleet))
        print(f"Best without {fleet}:", _describe_priors(chosen))
        tables.append(by_priors[chosen].xs(fleet, level="fleet", drop_level=False))
    return pd.DataFrame(pd.concat(tables)).sort_index()


def _study_of(fleet: str) -> str:
    """Return the study that a fleet is from, which is the part of its name before the first underscore.

    KIT's two fleets test the same type of cell, so they count as one study and are left out together.
    """
    return fleet.partition("_")[0]


def _describe_priors(priors: Priors) -> str:
    """Return the values of the four parameters that `candidate_priors` varies, as one line of text."""
    energy = priors.cycle_ageing.activation_energy_ev.mean
    log_rate = priors.plating.log_rate.mean
    return f"{energy} eV, plating {log_rate}, readings {priors.readings_weight}, widening {priors.widening}"


def _print_scores(title: str, table: pd.DataFrame) -> None:
    """Print a table of scores under a title, with the mean over the fleets for each kind of split."""
    means = table.groupby("hidden").mean().assign(fleet="mean of the fleets").set_index("fleet", append=True)
    print(f"\n{title}\n{pd.concat([table, means]).round(2).to_string()}\n")


def main() -> None:
    """Print the scores of the shipped priors, and on request of priors chosen without each fleet."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fleets", nargs="*", default=list(dict.fromkeys([*DESIGNED_FLEETS, *HOT_FLEETS])))
    parser.add_argument("--leave-out", action="store_true", help="also choose the priors without each fleet in turn")
    args = parser.parse_args()
    all_trials = [trial for name in args.fleets for trial in trials(name)]
    _print_scores("With the priors as they are shipped", scores(all_trials, Priors()))
    if args.leave_out:
        _print_scores("With priors chosen on the other fleets", left_out_scores(all_trials))


if __name__ == "__main__":
    main()
