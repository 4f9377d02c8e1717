"""Training speed against Keras and PyTorch, on two workers, and with a straggler. Ends with one line of JSON."""

import argparse
import json
import os
from functools import partial

from benchmarks.train_fleet import simulated_problem
from benchmarks.train_races import Entry, Figures, race_on_one_core, race_two_workers
from benchmarks.train_workers import core_of, run_workers
from jobs.cli.terminal import print_table, say
from schemas.settings.train import TrainSettings

WIDENING = 4
# Enough for a steady pace. Where losses are compared, the default shape trains for its whole default schedule.
SHORT_STEPS, SHORT_TURNS = 100, 3


def one_core(default: Entry, wide: Entry) -> list[Figures]:
    from infra.launch.devices import limit_threads

    os.sched_setaffinity(0, {core_of(0)})
    limit_threads(1)
    short = Entry(default.problem, TrainSettings(steps=2 * SHORT_STEPS), SHORT_TURNS)
    return [race_on_one_core(short), race_on_one_core(wide)]


def two_workers(default: Entry, wide: Entry) -> list[Figures]:
    return run_workers(partial(race_two_workers, [default, wide]), workers=2)[0]


def main() -> None:
    races = {"two-workers": two_workers, "one-core": one_core}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=races)
    only = parser.parse_args().only
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", CUDA_VISIBLE_DEVICES="")
    default = Entry(simulated_problem(), TrainSettings(), turns=5)
    wide = Entry(simulated_problem(widening=WIDENING), TrainSettings(steps=SHORT_STEPS), SHORT_TURNS)
    say(f"{default.problem.network}, batch {default.settings.batch}")
    results = [race(default, wide) for name, race in races.items() if only in (None, name)]
    narrow, broad = (
        {name: round(value, 2) for figures in shape for name, value in figures.items()}
        for shape in zip(*results, strict=True)
    )
    print_table(["", "default", f"{WIDENING} times as wide"], [[name, narrow[name], broad[name]] for name in narrow])
    print(json.dumps(narrow | {"wide": broad}))


if __name__ == "__main__":
    main()
