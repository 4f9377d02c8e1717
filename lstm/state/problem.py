"""The state problem as the trainer sees it. A worker streams logs into a pool of windows, and keeps no samples."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.state_network import PatchInputs, StateNetwork
from fadecast.lstm.state.circuit import Circuit
from fadecast.lstm.state.log import Log
from fadecast.lstm.state.outputs import OUTPUTS, TEMPERATURE_UNIT_K, VOLTAGE_UNIT_V, levers
from fadecast.lstm.state.windows import FUTURE_EDGES_S, PATCH_FEATURES, SAMPLE_FEATURES, Origins
from fadecast.lstm.training.problem import Windows
from fadecast.schemas.arrays import Floats

MEMBERS = 2
SAMPLES_PER_PATCH = 4
# A pool takes 27 kB a window, over all workers, and serves this many steps while the next one is made.
POOL_WINDOWS, POOL_STEPS = 6144, 1000
# So that the network also meets cells whose logs begin at any charge, this share of logs lose their first part.
LATE_START_SHARE = 0.15
# And this share start warmer or colder than their chamber.
SETTLING_SHARE = 0.1
WINDOWS_AT_ONCE = 128
# Misses grow with the time ahead. Beyond this they count for less, or they would drown the nearer ones.
NEAR_SECONDS = 600

ReadLogs = Callable[[Sequence[str], int], Iterable[tuple[str, Circuit, Log]]]
"""Given some streams and a turn, gives the log that each stream has on that turn, with its name and its circuit."""


def network_of(units: int, recurrent: bool = True) -> StateNetwork:
    sizes = {"patch_features": PATCH_FEATURES, "sample_features": SAMPLE_FEATURES, "outputs": OUTPUTS}
    return StateNetwork(members=MEMBERS, units=units, head_units=units * 3 // 2, recurrent=recurrent, **sizes)


@dataclass(frozen=True)
class StateProblem:
    """What the trainer calls a cell is here a stream: some logs that take turns."""

    network: StateNetwork
    folds: Mapping[str, int]
    read_logs: ReadLogs
    """Must pickle, as it is called on the workers."""
    steps: int
    uniforms_per_window: int = 1

    def load(self, cell_ids: Sequence[str]) -> "WindowStream":
        return WindowStream(self, cell_ids)

    def loss(self, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        from fadecast.lstm.state.loss import window_loss  # The driver builds a problem without loading TensorFlow.

        return window_loss(outputs, targets)


class WindowStream:
    """Holds one pool and makes the next meanwhile, so that memory does not depend on how many logs there are."""

    def __init__(self, problem: StateProblem, streams: Sequence[str]) -> None:
        self._problem, self._streams = problem, list(streams)
        self._per_stream = max(1, min(POOL_WINDOWS, 8 * problem.steps) // len(problem.folds))
        self._maker = ThreadPoolExecutor(1)
        self._pools: dict[int, Future[Windows]] = {}

    def pool(self, step: int) -> Windows:
        turn, next_turn = (min(own, self._problem.steps - 1) // POOL_STEPS for own in (step, step + POOL_STEPS))
        self._pools = {
            own: self._pools.get(own) or self._maker.submit(self._make_pool, own) for own in range(turn, next_turn + 1)
        }
        return self._pools[turn].result()

    def rows(self, cells: NDArray[np.intp], uniforms: Floats) -> NDArray[np.intp]:
        return cells * self._per_stream + (uniforms[:, 0] * self._per_stream).astype(np.intp) % self._per_stream

    def _make_pool(self, turn: int) -> Windows:
        pool: dict[str, Floats] = {}
        for stream, circuit, whole in self._problem.read_logs(self._streams, turn):
            random = np.random.default_rng([zlib.crc32(stream.encode()), turn])
            starts_late = turn > 0 and random.random() < LATE_START_SHARE
            log = whole[random.integers(1 + len(whole) // 2) :] if starts_late else whole
            if random.random() < SETTLING_SHARE:
                log = log.still_settling(random)
            places = np.sort(random.integers(max(1, len(log) - 1), size=self._per_stream))
            for first in range(0, len(places), WINDOWS_AT_ONCE):
                row = self._streams.index(stream) * self._per_stream + first
                windows = training_windows(Origins(circuit, log, places[first : first + WINDOWS_AT_ONCE]), random)
                for name, values in windows.items():
                    if name not in pool:
                        pool[name] = np.zeros((len(self._streams) * self._per_stream, *values.shape[1:]), np.float32)
                    pool[name][row : row + len(values)] = values
        return Windows(PatchInputs(pool.pop("patches"), pool.pop("samples")), pool)


def training_windows(origins: Origins, random: np.random.Generator) -> dict[str, Floats]:
    """Inputs and targets by name, for a few random samples of each future patch."""
    log, shape = origins.log, (len(origins.places), len(FUTURE_EDGES_S) - 1, SAMPLES_PER_PATCH)
    shares = (np.arange(SAMPLES_PER_PATCH) + random.random(shape)) / SAMPLES_PER_PATCH
    samples, exists = origins.samples_in(FUTURE_EDGES_S, shares)
    plain = origins.circuit_forecast(samples)
    temperature_miss = (log.temperature_c[samples] - plain.temperature_c) / TEMPERATURE_UNIT_K
    weight = exists * (NEAR_SECONDS / np.maximum(plain.seconds_ahead, NEAR_SECONDS)) ** 2
    targets = levers(plain) | {
        "voltage_miss": (log.voltage_v[samples] - plain.voltage_v) / VOLTAGE_UNIT_V,
        "temperature_miss": np.nan_to_num(temperature_miss),
        "voltage_weight": weight,
        "temperature_weight": weight * np.isfinite(temperature_miss) * origins.has_temperature[:, None],
    }
    return {name: values.reshape(*shape, *values.shape[2:]).astype(np.float32) for name, values in targets.items()} | {
        "patches": origins.patch_features(),
        "samples": origins.sample_features(samples, plain).reshape(*shape, SAMPLE_FEATURES),
    }
