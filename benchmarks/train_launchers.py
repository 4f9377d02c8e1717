"""Measure the time to a fixed loss under each launcher and each `train.sync`, and project it to more workers.

Run it as `python -m benchmarks.train_launchers PLOT.png`. It starts a YARN of its own, and so needs Maven.
"""

import argparse
import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from benchmarks.train_workers import core_of, half_speed, tf_configs
from fadecast.infra.airflow.dag_files import installed_program
from fadecast.infra.launch.compilation import compilation_folder
from fadecast.infra.local_cluster.daemons import LocalCluster
from fadecast.infra.storage import Location
from fadecast.jobs.cli.terminal import print_table, report_progress
from fadecast.jobs.simulator import simulate_fleet, write_cycle_tables
from fadecast.schemas.settings import load_settings
from fadecast.schemas.settings.train import TrainSettings

TODAY = datetime(2026, 1, 15, tzinfo=UTC)
CELLS = 60
STEPS = 1200
SETTINGS = f'[train]\nsteps = {STEPS}\ncheckpoint_steps = 100\nworkers = 2\nsync = "local_steps"\n'
YARN_SETTINGS = '[spark]\nmaster = "yarn"\ndeploy_mode = "cluster"\n[storage]\nroot = "{hdfs}/fadecast"\n'
SYNCS = ("local_steps", "all_reduce", "parameter_server")
# The target loss is this many times the loss that one process ends with.
LOSS_MARGIN = 1.05
PROJECTED_WORKERS = (2, 4, 8, 16, 32, 64)


class TimedLoss(NamedTuple):
    """A held-out loss, and when it was reached."""

    time_s: float
    loss: float


class LauncherTiming(NamedTuple):
    """How long one training run took to start, and how its loss then fell."""

    start_up_s: float
    """From the command to the first step: starting processes, loading and compiling."""
    curve: list[TimedLoss]
    """With times counted from the first step."""

    def seconds_to(self, loss: float) -> float | None:
        """Return the time from the first step until the held-out loss was this low, or None if it never was."""
        return next((point.time_s for point in self.curve if point.loss <= loss), None)


class LauncherBench:
    """A home with a simulated fleet, in which the fade model is trained under one launcher after another.

    Attributes:
        timings: What `timed` has recorded, by the contender's name.
    """

    def __init__(self, home: Path) -> None:
        """Write the fleet's logs and the settings into an empty home."""
        self.home = home
        self.timings: dict[str, LauncherTiming] = {}
        write_cycle_tables(home / "inbox", simulate_fleet(CELLS, TODAY), TODAY)
        (home / "fadecast.toml").write_text(SETTINGS)

    def start(self, *arguments: object, prefix: tuple[object, ...] = (), **variables: str) -> subprocess.Popen[str]:
        """Start a fadecast command on the home, under a `prefix` such as mpiexec, with more environment variables."""
        command = [*prefix, installed_program("fadecast"), *arguments, "--home", self.home]
        return subprocess.Popen(
            list(map(str, command)),
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def load(self) -> None:
        """Load the inbox into the lake."""
        _wait_for([self.start("load", self.home / "inbox")])

    @contextlib.contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Time the training run that the block starts, from its TensorBoard file, and record it under this name.

        So that every run starts cold, it deletes the user's cache of XLA compilations before the block, and the home's
        checkpoints and TensorBoard file after it.
        """
        report_progress(f"Training: {name}.")
        Location(str(compilation_folder())).remove()  # Every contender compiles, as on a first night.
        settings = load_settings(self.home)
        started = time.time()
        yield
        runs = Location(settings.storage_uri("runs"))
        (events,) = (runs / entry.path for entry in runs.walk() if "tfevents" in entry.path)
        curve = _read_held_out_losses(events)
        first_step_time = curve[0].time_s
        self.timings[name] = LauncherTiming(
            start_up_s=first_step_time - started,
            curve=[TimedLoss(point.time_s - first_step_time, point.loss) for point in curve],
        )
        # The next contender must not resume this one's work.
        events.remove()
        Location(settings.storage_uri("checkpoints")).remove()

    def train_with_tf_config(self, workers: int, **variables: str) -> None:
        """Run `fadecast worker` in this many processes, each on its own core, with more environment variables."""
        processes = [
            self.start("worker", prefix=("taskset", "-c", core_of(rank)), TF_CONFIG=config, **variables)
            for rank, config in enumerate(tf_configs(workers))
        ]
        _wait_for(processes)

    @contextlib.contextmanager
    def on_yarn(self) -> Iterator[None]:
        """Run a local YARN cluster during the block, with the home set to use it and the inbox loaded into HDFS."""
        cluster = LocalCluster.of_home(self.home)
        try:
            _wait_for([self.start("cluster", "up")])
            (self.home / "fadecast.toml").write_text(SETTINGS + YARN_SETTINGS.format(hdfs=cluster.hdfs))
            self.load()  # This also has both nodes unpack the environment, which they do once.
            yield
        finally:
            cluster.down()


def time_launchers(bench: LauncherBench) -> dict[str, LauncherTiming]:
    """Train under every launcher, transport and `train.sync`, and return the timings by name."""
    bench.load()
    with bench.timed("one process"):
        bench.train_with_tf_config(1)
    for sync in SYNCS:
        with bench.timed(f"TF_CONFIG, {sync}"):
            bench.train_with_tf_config(2, FADECAST_TRAIN__SYNC=sync)
        with bench.timed(f"TF_CONFIG, {sync}, straggler"), half_speed(core_of(1)):
            bench.train_with_tf_config(2, FADECAST_TRAIN__SYNC=sync)
    with bench.timed("TensorFlow's collectives"):
        bench.train_with_tf_config(2, FADECAST_TRAIN__TRANSPORT="tensorflow")
    with bench.timed("MPI"):
        _wait_for([bench.start("worker", prefix=(installed_program("mpiexec"), "-launcher", "fork", "-n", 2))])
    with bench.timed("Spark local"):
        _wait_for([bench.start("job", "train")])
    with bench.on_yarn(), bench.timed("Spark on YARN"):
        _wait_for([bench.start("job", "train")])
    return bench.timings


def _wait_for(processes: list[subprocess.Popen[str]]) -> None:
    """Wait for the processes to end, and exit with the output of the first that has failed."""
    for process in processes:
        output, _ = process.communicate()
        if process.returncode:
            raise SystemExit(output)


def _read_held_out_losses(events: Location) -> list[TimedLoss]:
    """Return the held-out losses in a TensorBoard event file, with their Unix times."""
    import tensorflow as tf

    curve = []
    with tempfile.NamedTemporaryFile() as local_copy:
        Path(local_copy.name).write_bytes(events.read_bytes())
        for event in tf.compat.v1.train.summary_iterator(local_copy.name):
            losses = [value.simple_value for value in event.summary.value if value.tag == "loss/held_out"]
            curve += [TimedLoss(event.wall_time, loss) for loss in losses]
    return curve


def project_speed_ups(timings: dict[str, LauncherTiming]) -> list[list[object]]:
    """Return rows of a number of workers, and its projected speed-up over one under `local_steps` and `all_reduce`.

    It assumes that each worker keeps its batch, and that an exchange among n costs n - 1 times that between two.
    """
    sync_steps = TrainSettings().sync_steps
    local_step_s = timings["TF_CONFIG, local_steps"].curve[-1].time_s / STEPS
    all_reduce_step_s = timings["TF_CONFIG, all_reduce"].curve[-1].time_s / STEPS
    # Both compute alike, but one exchanges at every step and the other at every `sync_steps`.
    exchange_s = (all_reduce_step_s - local_step_s) / (1 - 1 / sync_steps)
    compute_s = all_reduce_step_s - exchange_s
    report_progress(
        f"A step computes for {1000 * compute_s:.2f} ms, and an exchange of two takes {1000 * exchange_s:.2f} ms."
    )

    def speed_up(workers: int, steps_per_exchange: int) -> float:
        """Return the projected throughput of this many workers over that of one."""
        step_s = compute_s + (workers - 1) * exchange_s / steps_per_exchange
        return round(workers * compute_s / step_s, 1)

    return [[workers, speed_up(workers, sync_steps), speed_up(workers, 1)] for workers in PROJECTED_WORKERS]


def plot(timings: dict[str, LauncherTiming], loss: float, path: Path) -> None:
    """Save a bar chart of each contender's start-up time and its training time to reach `loss`."""
    from matplotlib.figure import Figure

    names = list(timings)
    start_up_s = [timing.start_up_s for timing in timings.values()]
    training_s = [timing.seconds_to(loss) for timing in timings.values()]
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    axes.barh(names, start_up_s, color="#b8c2cc", label="start-up")
    bars = axes.barh(names, [value or 0 for value in training_s], left=start_up_s, color="#1f6feb", label="training")
    axes.bar_label(bars, ["not reached" if value is None else f"{value:.1f} s" for value in training_s], padding=3)
    axes.set(xlabel="seconds to the fixed loss (simulated fleet)", xmargin=0.12)
    axes.invert_yaxis()
    axes.legend(loc="upper right", frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    """Time every contender in a temporary home, print the timings and the projection, and save the plot."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("plot", type=Path, help="the image file to write")
    path = parser.parse_args().plot
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    with tempfile.TemporaryDirectory() as home:
        timings = time_launchers(LauncherBench(Path(home)))
    loss = LOSS_MARGIN * timings["one process"].curve[-1].loss
    print_table(
        ["", "start-up s", f"s to loss {loss:.3f}", "s for all steps", "last loss"],
        [[name, timing.start_up_s, timing.seconds_to(loss), *timing.curve[-1]] for name, timing in timings.items()],
    )
    print_table(["workers (a projection)", "local_steps", "all_reduce"], project_speed_ups(timings))
    plot(timings, loss, path)


if __name__ == "__main__":
    main()
