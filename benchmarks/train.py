"""Both models' training against Keras and PyTorch, on two workers, and with a straggler. Ends with one line of JSON."""

import argparse
import json
import os
from functools import partial
from pathlib import Path

from benchmarks.train_problems import fade_problem, state_problem
from benchmarks.train_races import Entry, Figures, compare_losses, race_on_one_core, race_two_workers
from benchmarks.train_workers import core_of, run_workers
from fadecast.jobs.cli.terminal import print_table, report_progress
from fadecast.jobs.state.train import train_settings
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.state import StateSettings
from fadecast.schemas.settings.train import TrainSettings

STATE_STEPS = 2000


def one_core(entry: Entry) -> Figures:
    from fadecast.infra.launch.devices import limit_threads

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core_of(0)})
    limit_threads(1)
    try:
        return race_on_one_core(entry)
    finally:
        os.sched_setaffinity(0, cores)


def main() -> None:
    races = {
        "two-workers": lambda entry: run_workers(partial(race_two_workers, entry), workers=2)[0],
        "losses": lambda entry: run_workers(partial(compare_losses, entry), workers=2)[0],
        "one-core": one_core,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=races, nargs="+", default=list(races))
    only = parser.parse_args().only
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    settings = Settings(home=Path("unused"), state=StateSettings(steps=STATE_STEPS))
    state_settings = train_settings(settings, load_changes=0)
    entries = [Entry(fade_problem(), TrainSettings()), Entry(state_problem(STATE_STEPS), state_settings)]
    report_progress(f"Races: {', '.join(only)}.")
    fade, state = (
        {name: round(value, 3) for race in only for name, value in races[race](entry).items()} for entry in entries
    )
    print_table(["", "fade", "state"], [[name, fade.get(name), state[name]] for name in state])
    print(json.dumps(fade | {"state": state}))


if __name__ == "__main__":
    main()
