"""The training loop that every worker runs, whichever launcher started it."""

import resource
import sys
import time
import zlib
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from fadecast.lstm.networks.network import flatten, unflatten
from fadecast.lstm.training.batches import Batches, Use, share_slots
from fadecast.lstm.training.checkpoints import Checkpoints, identity
from fadecast.lstm.training.collectives import Collectives
from fadecast.lstm.training.events import write_events
from fadecast.lstm.training.optimiser import first_state
from fadecast.lstm.training.progress import Progress
from fadecast.lstm.training.records import Assignment, CurvePoint, TrainingResult, WorkerReport
from fadecast.lstm.training.rounds import Rounds, Totals
from fadecast.lstm.training.speed import measure_speed
from fadecast.lstm.training.stepper import Stepper
from fadecast.lstm.training.sync import Sync
from fadecast.schemas.arrays import Floats
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.workers import WorkerGroup

# The same few batches are scored at every checkpoint, so that the curve moves only when the weights do.
SCORED_BATCHES = range(4)


class Worker:
    def __init__(self, job: Assignment, group: WorkerGroup) -> None:
        self._job, self._settings, self._group = job, job.settings, group
        self._collectives = Collectives(group)
        if not self._collectives.agree(identity(job.problem, job.settings) + job.settings.model_dump_json().encode()):
            raise FadecastError("The workers differ in cells or settings. Give each the same home, date and variables.")
        self._slots = share_slots(job.settings.batch, self._speeds())[group.rank]
        self._share = len(self._slots) / job.settings.batch
        self._batches = Batches(job.problem, job.settings, self._slots)
        group.heartbeat()
        self._stepper = Stepper(job.problem, job.settings, group, len(self._slots))
        self._held_out = self._batches.draw(Use.REPORT, SCORED_BATCHES)
        folder = job.checkpoints if group.rank == 0 else None
        self._checkpoints = Checkpoints(folder, job.problem, job.settings) if folder else None
        self._saving: Future[None] | None = None

    def train(self) -> TrainingResult:
        progress = self._resume() or self._start()
        resumed_from_step, every = progress.step, self._settings.checkpoint_steps
        with ThreadPoolExecutor(1) as drawer, ThreadPoolExecutor(1) as saver:
            rounds = Rounds(self._stepper, self._batches, self._group, self._settings.sync_steps, drawer)
            sync = Sync(self._settings, self._group, self._collectives, rounds, self._share)
            if progress.step < self._settings.steps:
                self._compile(progress, rounds)
            started = time.perf_counter()
            while not self._is_finished(progress):
                steps = range(progress.step, min((progress.step // every + 1) * every, self._settings.steps))
                progress.state, progress.step = sync.advance(progress.state, steps), steps.stop
                # No step is announced until the checkpoint before it is stored.
                self._finish_saving()
                self._evaluate(progress, rounds.take_totals())
                self._save(progress, saver)
            self._finish_saving()
        return TrainingResult(
            weights=unflatten(self._job.problem.network, progress.kept),
            curve=progress.curve,
            steps=progress.step,
            resumed_from_step=resumed_from_step,
            warm_started=progress.warm_started,
            training_seconds=time.perf_counter() - started,
            workers=self._reports(progress.kept, rounds.total),
        )

    def _speeds(self) -> list[float]:
        if not self._settings.balance or self._group.size == 1:
            return [1.0] * self._group.size
        return [float(speed) for speed in self._collectives.gather([measure_speed(self._group)])[:, 0]]

    def _resume(self) -> Progress | None:
        content = self._collectives.broadcast(self._checkpoints.newest(self._say) if self._checkpoints else b"")
        if not content:
            return None
        progress = Progress.from_bytes(content)
        self._say(f"Resuming from the checkpoint at step {progress.step}.")
        return progress

    def _start(self) -> Progress:
        problem, earlier = self._job.problem, self._job.warm_start
        if earlier and (objection := earlier.reason_to_refuse(problem)):
            self._say(f"Training starts afresh, not from the earlier model: {objection}.")
            earlier = None
        weights = earlier.weights if earlier else problem.network.initial_weights(self._settings.seed)
        return Progress.starting(first_state(flatten(problem.network, weights)), warm_started=earlier is not None)

    def _compile(self, progress: Progress, rounds: Rounds) -> None:
        """Run a step and discard it, so that throughput leaves compilation out. It gives the curve's first point."""
        rounds.run(progress.state, range(progress.step, progress.step + 1))
        first = self._measure(progress, rounds.take_totals())
        progress.curve = progress.curve or [first._replace(windows_per_second=[])]
        rounds.total = Totals()

    def _is_finished(self, progress: Progress) -> bool:
        if not np.isfinite(progress.state).all():
            self._say(f"Training diverged by step {progress.step}. Lower train.learning_rate.")
            return True
        if progress.step < self._settings.steps and progress.is_out_of_patience(self._job.patience_steps):
            self._say(f"Stopping early at step {progress.step}: the held-out loss has stopped falling.")
            return True
        return progress.step >= self._settings.steps

    def _evaluate(self, progress: Progress, totals: Totals) -> None:
        point = self._measure(progress, totals)
        if not self._job.patience_steps or progress.is_best(point.held_out_loss):
            progress.keep(point.held_out_loss)
        progress.curve.append(point)
        self._say(
            f"Step {point.step} of {self._settings.steps}: loss {point.training_loss:.4g}, "
            f"held out {point.held_out_loss:.4g}, {sum(point.windows_per_second):,.0f} windows/s"
        )

    def _measure(self, progress: Progress, totals: Totals) -> CurvePoint:
        held_out = self._stepper.score(progress.state[0], self._held_out)[self._batches.has_cells[Use.REPORT]]
        losses = [totals.summed_loss / totals.steps, float(held_out.mean()) if held_out.size else float("nan")]
        table = self._collectives.gather([*(self._share * loss for loss in losses), self._speed(totals)])
        training_loss, held_out_loss = table[:, :2].sum(axis=0).tolist()
        return CurvePoint(progress.step, time.time(), training_loss, held_out_loss, table[:, 2].tolist())

    def _save(self, progress: Progress, saver: ThreadPoolExecutor) -> None:
        def write(step: int, content: bytes, curve: list[CurvePoint]) -> None:
            if self._checkpoints:
                self._checkpoints.save(step, content)
            if self._job.events:
                write_events(self._job.events, curve)

        if self._group.rank == 0:
            self._saving = saver.submit(write, progress.step, progress.to_bytes(), list(progress.curve))

    def _finish_saving(self) -> None:
        if self._saving:
            self._saving.result()

    def _speed(self, totals: Totals) -> float:
        windows = totals.steps * len(self._slots) * self._job.problem.network.members
        return windows / totals.busy_seconds if windows else 0.0

    def _reports(self, weights: Floats, total: Totals) -> list[WorkerReport]:
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        # 24 bits, which a float32 carries exactly.
        checksum = zlib.crc32(weights.tobytes()) % 2**24
        waiting = total.waiting_seconds / total.busy_seconds if total.steps else 0
        mine = [len(self._batches.cell_ids), len(self._slots), self._speed(total), peak_mb, checksum, waiting]
        return [
            WorkerReport(int(cells), int(slots), speed, memory, int(checksum), waiting)
            for cells, slots, speed, memory, checksum, waiting in self._collectives.gather(mine).tolist()
        ]

    def _say(self, news: str) -> None:
        self._group.heartbeat(news if self._group.rank == 0 else "")
