"""Benchmark both models' training: against Keras and PyTorch, on two workers, and with a straggler.

The output ends with one line of JSON.
"""

import argparse
import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.train_problems import fade_problem, state_problem
from benchmarks.train_races import DEFAULT_TURNS, Figures, Workload, compare_losses, race_peers, race_two_workers
from benchmarks.train_workers import core_of, run_workers
from fadecast.jobs.cli.terminal import print_table, report_progress
from fadecast.jobs.state.train import train_settings
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.state import StateSettings
from fadecast.schemas.settings.train import TrainSettings
from fadecast.schemas.workers import WorkerGroup

STATE_STEPS = 2000


def race_on_one_core(workload: Workload) -> Figures:
    """Measure the training speed of fadecast, Keras and PyTorch in this process, pinned to one core meanwhile."""
    from fadecast.infra.launch.devices import limit_threads

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core_of(0)})
    limit_threads(1)
    try:
        return race_peers(workload)
    finally:
        os.sched_setaffinity(0, cores)


def run_on_two_workers(race: Callable[[Workload, WorkerGroup], Figures], workload: Workload) -> Figures:
    """Run the benchmark function `race` in two worker processes, and return worker 0's figures."""
    return run_workers(partial(race, workload), workers=2)[0]


RACES: dict[str, Callable[[Workload], Figures]] = {
    "two-workers": partial(run_on_two_workers, race_two_workers),
    "losses": partial(run_on_two_workers, compare_losses),
    "one-core": race_on_one_core,
}


def run_races(races: list[str], workload: Workload) -> Figures:
    """Run the named benchmarks of `RACES` on one workload, and return all their figures, rounded."""
    figures: Figures = {}
    for race in races:
        figures |= RACES[race](workload)
    return {name: round(value, 3) for name, value in figures.items()}


def main() -> None:
    """Run the benchmarks that the command line selects on both models, and print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=RACES, nargs="+", default=list(RACES), help="the races to run")
    parser.add_argument("--turns", type=int, default=DEFAULT_TURNS, help="how many times each contender is timed")
    args = parser.parse_args()
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

    report_progress(f"Fade model: {', '.join(args.only)}.")
    fade = run_races(args.only, Workload(fade_problem(), TrainSettings(), args.turns))
    report_progress(f"State model: {', '.join(args.only)}.")
    settings = Settings(home=Path("unused"), state=StateSettings(steps=STATE_STEPS))
    state_settings = train_settings(settings, load_changes=0)
    state = run_races(args.only, Workload(state_problem(STATE_STEPS), state_settings, args.turns))

    print_table(["", "fade", "state"], [[name, fade.get(name), state[name]] for name in state])
    print(json.dumps(fade | {"state": state}))


if __name__ == "__main__":
    main()
