"""Time to a fixed loss under each launcher and each way of synchronising, with a plot and a projection.

python -m benchmarks.train_launchers PLOT.png. It starts a YARN of its own, and so needs Maven.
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
CELLS, STEPS = 60, 1200
SETTINGS = f'[train]\nsteps = {STEPS}\ncheckpoint_steps = 100\nworkers = 2\nsync = "local_steps"\n'
ON_YARN = '[spark]\nmaster = "yarn"\ndeploy_mode = "cluster"\n[storage]\nroot = "{hdfs}/fadecast"\n'
SYNCS = ("local_steps", "all_reduce", "parameter_server")
# The fixed loss is this much above the one that one process ends with.
LOSS_MARGIN = 1.05
PROJECTED_WORKERS = (2, 4, 8, 16, 32, 64)


class Timing(NamedTuple):
    start_up_s: float
    """From the command to the first step: processes, loading and compiling."""
    curve: list[tuple[float, float]]
    """Seconds since the first step, and the held-out loss."""

    def seconds_to(self, loss: float) -> float | None:
        return next((seconds for seconds, reached in self.curve if reached <= loss), None)


class Lab:
    def __init__(self, home: Path) -> None:
        self.home = home
        write_cycle_tables(home / "inbox", simulate_fleet(CELLS, TODAY), TODAY)
        (home / "fadecast.toml").write_text(SETTINGS)

    def start(self, *words: object, under: tuple[object, ...] = (), **variables: str) -> subprocess.Popen[str]:
        command = [*under, installed_program("fadecast"), *words, "--home", self.home]
        return subprocess.Popen(
            list(map(str, command)),
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def load(self) -> None:
        _finish([self.start("load", self.home / "inbox")])

    @contextlib.contextmanager
    def timed(self, timings: dict[str, Timing], name: str) -> Iterator[None]:
        report_progress(f"Training: {name}.")
        Location(str(compilation_folder())).remove()  # Every contender compiles, as on a first night.
        settings, started = load_settings(self.home), time.time()
        runs = Location(settings.storage_uri("runs"))
        yield
        (events,) = (runs / entry.path for entry in runs.walk() if "tfevents" in entry.path)
        curve = _read_curve(events)
        timings[name] = Timing(curve[0][0] - started, [(at - curve[0][0], loss) for at, loss in curve])
        # The next contender must not resume this one's work.
        for leftover in (events, Location(settings.storage_uri("checkpoints"))):
            leftover.remove()

    def with_tf_config(self, workers: int, **variables: str) -> None:
        pins = [("taskset", "-c", core_of(rank)) for rank in range(workers)]
        configs = zip(pins, tf_configs(workers), strict=True)
        _finish([self.start("worker", under=pin, TF_CONFIG=config, **variables) for pin, config in configs])

    @contextlib.contextmanager
    def on_yarn(self) -> Iterator[None]:
        cluster = LocalCluster.of_home(self.home)
        try:
            _finish([self.start("cluster", "up")])
            (self.home / "fadecast.toml").write_text(SETTINGS + ON_YARN.format(hdfs=cluster.hdfs))
            self.load()  # Also has both nodes unpack the environment, which they do once.
            yield
        finally:
            cluster.down()


def measure(lab: Lab) -> dict[str, Timing]:
    timings: dict[str, Timing] = {}
    lab.load()
    with lab.timed(timings, "one process"):
        lab.with_tf_config(1)
    for sync in SYNCS:
        with lab.timed(timings, f"TF_CONFIG, {sync}"):
            lab.with_tf_config(2, FADECAST_TRAIN__SYNC=sync)
        with lab.timed(timings, f"TF_CONFIG, {sync}, straggler"), half_speed(core_of(1)):
            lab.with_tf_config(2, FADECAST_TRAIN__SYNC=sync)
    with lab.timed(timings, "TensorFlow's collectives"):
        lab.with_tf_config(2, FADECAST_TRAIN__TRANSPORT="tensorflow")
    with lab.timed(timings, "MPI"):
        _finish([lab.start("worker", under=(installed_program("mpiexec"), "-launcher", "fork", "-n", 2))])
    with lab.timed(timings, "Spark local"):
        _finish([lab.start("job", "train")])
    with lab.on_yarn(), lab.timed(timings, "Spark on YARN"):
        _finish([lab.start("job", "train")])
    return timings


def _finish(processes: list[subprocess.Popen[str]]) -> None:
    for process in processes:
        output = process.communicate()[0]
        if process.returncode:
            raise SystemExit(output)


def _read_curve(events: Location) -> list[tuple[float, float]]:
    import tensorflow as tf

    with tempfile.NamedTemporaryFile() as copy:
        Path(copy.name).write_bytes(events.read_bytes())
        points = tf.compat.v1.train.summary_iterator(copy.name)
        return [(p.wall_time, v.simple_value) for p in points for v in p.summary.value if v.tag == "loss/held_out"]


def projection(timings: dict[str, Timing]) -> list[list[object]]:
    """Throughput over one worker's, each worker keeping its batch, if an exchange costs n - 1 times that of two."""
    settings = TrainSettings(steps=STEPS)
    local, reducing = (timings[f"TF_CONFIG, {sync}"].curve[-1][0] / settings.steps for sync in SYNCS[:2])
    exchange = (reducing - local) / (1 - 1 / settings.sync_steps)
    compute = reducing - exchange
    report_progress(
        f"A step computes for {1000 * compute:.2f} ms, and an exchange of two takes {1000 * exchange:.2f} ms."
    )
    return [
        [n, *(round(n * compute / (compute + (n - 1) * exchange / every), 1) for every in (settings.sync_steps, 1))]
        for n in PROJECTED_WORKERS
    ]


def plot(timings: dict[str, Timing], loss: float, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4), layout="constrained")
    axes, start_ups = figure.subplots(), [timing.start_up_s for timing in timings.values()]
    axes.barh(list(timings), start_ups, color="#b8c2cc", label="start-up")
    seconds = [timing.seconds_to(loss) for timing in timings.values()]
    bars = axes.barh(list(timings), [s or 0 for s in seconds], left=start_ups, color="#1f6feb", label="training")
    axes.bar_label(bars, ["not reached" if s is None else f"{s:.1f} s" for s in seconds], padding=3)
    axes.set(xlabel="seconds to the fixed loss (simulated fleet)", xmargin=0.12)
    axes.invert_yaxis()
    axes.legend(loc="upper right", frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("plot", type=Path)
    path = parser.parse_args().plot
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    with tempfile.TemporaryDirectory() as home:
        timings = measure(Lab(Path(home)))
    loss = LOSS_MARGIN * timings["one process"].curve[-1][1]
    print_table(
        ["", "start-up s", f"s to loss {loss:.3f}", "s for all steps", "last loss"],
        [[name, t.start_up_s, t.seconds_to(loss), *t.curve[-1]] for name, t in timings.items()],
    )
    print_table(["workers (a projection)", *SYNCS[:2]], projection(timings))
    plot(timings, loss, path)


if __name__ == "__main__":
    main()
