"""The state model's training problem, as the trainer sees it.

A fleet's logs do not fit in memory, so they are divided into lists, called streams, and training into turns of
`POOL_STEPS` steps. On each turn, a worker reads the next log of each of its streams, and draws a fixed number of
forecast windows from it. Those windows are the turn's pool, from which its batches are sampled.
"""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.state_network import PatchInputs, StateNetwork
from fadecast.lstm.state.circuit import Circuit
from fadecast.lstm.state.log import Log
from fadecast.lstm.state.outputs import OUTPUTS, TEMPERATURE_UNIT_K, VOLTAGE_UNIT_V, sensitivities
from fadecast.lstm.state.windows import FUTURE_EDGES_S, FUTURE_PATCHES, PATCH_FEATURES, SAMPLE_FEATURES, WindowBatch
from fadecast.lstm.training.problem import Windows
from fadecast.schemas.arrays import Floats, Integers, Reals

MEMBERS = 2
SAMPLES_PER_PATCH = 4
# A pool takes 27 kB a window, over all workers, and serves this many steps while the next one is made.
POOL_WINDOWS = 6144
POOL_STEPS = 1000
# A short training gets a smaller pool, which is quicker to make.
MAX_POOL_WINDOWS_PER_STEP = 8
WINDOWS_AT_ONCE = 128
# So that the network also meets cells whose logs begin at any charge, this share of logs lose their first part.
LATE_START_SHARE = 0.15
# And this share start warmer or colder than their chamber.
THERMAL_TRANSIENT_SHARE = 0.1
# Errors grow with the time ahead. Beyond this they count for less, or they would drown the nearer ones.
FULL_WEIGHT_S = 600

ReadLogs = Callable[[Sequence[str], int], Iterable[tuple[str, Circuit, Log]]]
"""Takes the names of some streams and a turn, and yields each stream's name, circuit and log on that turn."""


def make_network(units: int, recurrent: bool = True) -> StateNetwork:
    """Return the state model's network, with `units` in its LSTM, or in a dense layer instead if not `recurrent`."""
    return StateNetwork(
        members=MEMBERS,
        units=units,
        head_units=units * 3 // 2,
        recurrent=recurrent,
        patch_features=PATCH_FEATURES,
        sample_features=SAMPLE_FEATURES,
        outputs=OUTPUTS,
    )


@dataclass(frozen=True)
class StateProblem:
    """The trainer's `Problem` for the state model. What the trainer calls a cell is here a stream of logs."""

    network: StateNetwork
    folds: Mapping[str, int]
    """For each stream, the member that must not learn from it, or -1."""
    read_logs: ReadLogs
    """Must pickle, as it is called on the workers."""
    steps: int
    uniforms_per_window: int = 1

    def load(self, cell_ids: Sequence[str]) -> "WindowStream":
        """Return one worker's source of training windows. `cell_ids` names the lists of logs that it reads."""
        return WindowStream(self, cell_ids)

    def loss(self, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        """Return each window's loss, [windows], from outputs [windows, future patches, samples in each, OUTPUTS]."""
        from fadecast.lstm.state.loss import window_loss  # The driver builds a problem without loading TensorFlow.

        return window_loss(outputs, targets)


class WindowStream:
    """One worker's training windows, made one buffer (pool) at a time, so that memory does not grow with the logs."""

    def __init__(self, problem: StateProblem, streams: Sequence[str]) -> None:
        """Prepare to sample training windows from the named lists of logs. No log is read until `pool` is called."""
        self._problem = problem
        self._streams = list(streams)
        pool_windows = min(POOL_WINDOWS, MAX_POOL_WINDOWS_PER_STEP * problem.steps)
        self._windows_per_stream = max(1, pool_windows // len(problem.folds))
        self._background = ThreadPoolExecutor(1)
        self._pools_by_turn: dict[int, Future[Windows]] = {}

    def pool(self, step: int) -> Windows:
        """Return the buffer of windows that this training step samples from, and start making the next."""
        last_turn = (self._problem.steps - 1) // POOL_STEPS
        this_turn = min(step // POOL_STEPS, last_turn)
        next_turn = min(this_turn + 1, last_turn)
        self._pools_by_turn = {
            turn: self._pools_by_turn.get(turn) or self._background.submit(self._make_pool, turn)
            for turn in range(this_turn, next_turn + 1)
        }
        return self._pools_by_turn[this_turn].result()

    def rows(self, cells: Integers, uniforms: Floats) -> Integers:
        """Return the row, in the buffer of windows, of one random window from each given list of logs, [windows].

        `cells` [windows] are indices into this worker's lists (streams), and `uniforms` [windows, 1] are random numbers
        from 0 to 1.
        """
        count = self._windows_per_stream
        within_stream = (uniforms[:, 0] * count).astype(np.int64) % count  # The product may round up to `count`.
        return cells * count + within_stream

    def _make_pool(self, turn: int) -> Windows:
        """Read the log at index `turn` of each list, and return windows from random origins, grouped by list."""
        pool_rows = len(self._streams) * self._windows_per_stream
        pool: dict[str, Floats] = {}
        for stream, circuit, whole_log in self._problem.read_logs(self._streams, turn):
            random = np.random.default_rng([zlib.crc32(stream.encode()), turn])
            log = _augment(whole_log, random, may_start_late=turn > 0)
            origins = np.sort(random.integers(max(1, len(log) - 1), size=self._windows_per_stream))
            stream_row = self._streams.index(stream) * self._windows_per_stream
            for first in range(0, len(origins), WINDOWS_AT_ONCE):
                windows = training_windows(WindowBatch(circuit, log, origins[first : first + WINDOWS_AT_ONCE]), random)
                row = stream_row + first
                for name, values in windows.items():
                    if name not in pool:
                        pool[name] = np.zeros((pool_rows, *values.shape[1:]), np.float32)
                    pool[name][row : row + len(values)] = values
        inputs = PatchInputs(pool.pop("patches"), pool.pop("samples"))
        return Windows(inputs, targets=pool)


def _augment(log: Log, random: np.random.Generator, may_start_late: bool) -> Log:
    """Return the log with two random augmentations, each of which only a small share of logs get.

    One cuts up to half of the log off its start, if `may_start_late`. The other adds a thermal transient.
    """
    if may_start_late and random.random() < LATE_START_SHARE:
        log = log[random.integers(1 + len(log) // 2) :]
    if random.random() < THERMAL_TRANSIENT_SHARE:
        log = log.with_thermal_transient(random)
    return log


def training_windows(batch: WindowBatch, random: np.random.Generator) -> dict[str, Floats]:
    """Return the network's inputs and targets by name, for a few random samples of each future patch.

    "patches" is [origins, patches, PATCH_FEATURES]. The others are [origins, future patches, SAMPLES_PER_PATCH, ...].
    """
    log = batch.log
    shape = (len(batch.indices), FUTURE_PATCHES, SAMPLES_PER_PATCH)
    shares = (np.arange(SAMPLES_PER_PATCH) + random.random(shape)) / SAMPLES_PER_PATCH
    samples, exists = batch.pick_samples(FUTURE_EDGES_S, shares)
    baseline = batch.circuit_forecast(samples)
    temperature_residual = (log.temperature_c[samples] - baseline.temperature_c) / TEMPERATURE_UNIT_K
    weight = exists * (FULL_WEIGHT_S / np.maximum(baseline.seconds_ahead, FULL_WEIGHT_S)) ** 2
    by_sample: dict[str, Reals | Floats] = {
        **sensitivities(baseline),
        "voltage_residual": (log.voltage_v[samples] - baseline.voltage_v) / VOLTAGE_UNIT_V,
        "temperature_residual": np.nan_to_num(temperature_residual),
        "voltage_weight": weight,
        "temperature_weight": weight * np.isfinite(temperature_residual) * batch.has_temperature[:, None],
        "samples": batch.sample_features(samples, baseline),
    }
    windows = {name: values.reshape(*shape, *values.shape[2:]).astype(np.float32) for name, values in by_sample.items()}
    windows["patches"] = batch.patch_features()
    return windows
