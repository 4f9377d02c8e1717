"""The training loop that every worker runs, whichever launcher started it."""

import math
import resource
import sys
import time
import zlib
from concurrent.futures import Future, ThreadPoolExecutor

from fadecast.lstm.networks.network import flatten, unflatten
from fadecast.lstm.training.batches import BatchSampler, Split, share_slots
from fadecast.lstm.training.checkpoints import Checkpoints, training_identity
from fadecast.lstm.training.collectives import Collectives
from fadecast.lstm.training.events import write_events
from fadecast.lstm.training.job import CurvePoint, TrainingJob, TrainingResult, WorkerReport
from fadecast.lstm.training.progress import TrainingProgress
from fadecast.lstm.training.rounds import RoundRunner, RoundTotals
from fadecast.lstm.training.speed import measure_speed
from fadecast.lstm.training.stepper import Stepper
from fadecast.lstm.training.sync import Synchroniser
from fadecast.schemas.arrays import Floats
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.workers import WorkerGroup

# The same few batches are scored at every checkpoint, so that the curve moves only when the weights do.
HELD_OUT_BATCHES = range(4)
# Workers exchange only float32, which holds whole numbers exactly up to this.
FLOAT32_INTEGER_LIMIT = 2**24


class Trainer:
    """One worker's part in a training run. All workers of the group make one, and call `train`, together."""

    def __init__(self, job: TrainingJob, group: WorkerGroup) -> None:
        """Check that all workers have the same job, share out the batch, and load this worker's cells."""
        self._job = job
        self._settings = job.settings
        self._group = group
        self._collectives = Collectives(group)
        description = training_identity(job.problem, job.settings) + job.settings.model_dump_json().encode()
        if not self._collectives.all_equal(description):
            raise FadecastError("The workers differ in cells or settings. Give each the same home, date and variables.")

        self._slots = share_slots(job.settings.batch, self._worker_speeds())[group.rank]
        self._batch_share = len(self._slots) / job.settings.batch
        self._sampler = BatchSampler(job.problem, job.settings, self._slots)
        group.heartbeat()
        self._stepper = Stepper(job.problem, job.settings, group, len(self._slots))
        self._held_out_batches = self._sampler.draw(Split.HELD_OUT, HELD_OUT_BATCHES)

        self._checkpoints: Checkpoints | None = None
        if job.checkpoints and group.rank == 0:
            self._checkpoints = Checkpoints(job.checkpoints, job.problem, job.settings)
        self._pending_save: Future[None] | None = None

    def train(self) -> TrainingResult:
        """Train from the newest checkpoint, or else from the start, until the last step or an early stop."""
        progress = self._load_checkpoint() or self._initial_progress()
        resumed_from_step = progress.step
        with ThreadPoolExecutor(1) as prefetch_thread, ThreadPoolExecutor(1) as save_thread:
            runner = RoundRunner(self._stepper, self._sampler, self._group, self._settings.sync_steps, prefetch_thread)
            synchroniser = Synchroniser(self._settings, self._group, self._collectives, runner, self._batch_share)
            if progress.step < self._settings.steps:
                self._warm_up(progress, runner)
            started = time.perf_counter()
            while not self._should_stop(progress):
                steps = self._steps_to_next_checkpoint(progress.step)
                progress.state = synchroniser.run_steps(progress.state, steps)
                progress.step = steps.stop
                # Wait for the previous checkpoint, so that it is stored before any later step is logged.
                self._finish_saving()
                self._evaluate(progress, runner.take_recent_totals())
                self._start_saving(progress, save_thread)
            self._finish_saving()
        return TrainingResult(
            weights=unflatten(self._job.problem.network, progress.kept_weights),
            curve=progress.curve,
            steps=progress.step,
            resumed_from_step=resumed_from_step,
            warm_started=progress.warm_started,
            training_seconds=time.perf_counter() - started,
            workers=self._gather_reports(progress.kept_weights, runner.overall_totals),
        )

    def _worker_speeds(self) -> list[float]:
        """Return every worker's relative speed: measured if `train.balance` is set, and otherwise equal."""
        if not self._settings.balance or self._group.size == 1:
            return [1.0] * self._group.size
        speeds = self._collectives.gather([measure_speed(self._group)])[:, 0]
        return [float(speed) for speed in speeds]

    def _load_checkpoint(self) -> TrainingProgress | None:
        """Return the newest checkpoint, which worker 0 reads and sends to the others, or None if there is none."""
        content = self._checkpoints.read_newest(self._log) if self._checkpoints else b""
        content = self._collectives.broadcast(content)
        if not content:
            return None
        progress = TrainingProgress.from_bytes(content)
        self._log(f"Resuming from the checkpoint at step {progress.step}.")
        return progress

    def _initial_progress(self) -> TrainingProgress:
        """Return the progress at step 0, with the warm start's weights if they may be used, and else random ones."""
        network = self._job.problem.network
        if warm_start := self._job.warm_start:
            reason = warm_start.reason_to_refuse(self._job.problem)
            if reason is None:
                return TrainingProgress.initial(flatten(network, warm_start.weights), warm_started=True)
            self._log(f"Training starts afresh, not from the earlier model: {reason}.")
        weights = network.initial_weights(self._settings.seed)
        return TrainingProgress.initial(flatten(network, weights), warm_started=False)

    def _warm_up(self, progress: TrainingProgress, runner: RoundRunner) -> None:
        """Run one step and discard its update, so that the measured throughput leaves out compilation.

        In a new run, the step's losses become the first point of the curve.
        """
        runner.run(progress.state, range(progress.step, progress.step + 1))
        first_point = self._curve_point(progress, runner.take_recent_totals())
        if not progress.curve:
            progress.curve.append(first_point._replace(windows_per_second=[]))
        runner.overall_totals = RoundTotals()

    def _steps_to_next_checkpoint(self, step: int) -> range:
        """Return the steps from this one to the next multiple of `train.checkpoint_steps`, or to the end."""
        interval = self._settings.checkpoint_steps
        next_checkpoint = (step // interval + 1) * interval
        return range(step, min(next_checkpoint, self._settings.steps))

    def _should_stop(self, progress: TrainingProgress) -> bool:
        """Return whether training has diverged, taken all its steps or run out of patience. An early stop is logged."""
        if not progress.state.is_finite():
            self._log(f"Training diverged by step {progress.step}. Lower train.learning_rate.")
            return True
        if progress.step >= self._settings.steps:
            return True
        if progress.is_out_of_patience(self._job.patience_steps):
            self._log(f"Stopping early at step {progress.step}: the held-out loss has stopped falling.")
            return True
        return False

    def _evaluate(self, progress: TrainingProgress, totals: RoundTotals) -> None:
        """Score the current weights, add a point to the loss curve, and log it.

        The weights become the run's result so far. With early stopping, they do so only if their loss is the lowest.
        """
        point = self._curve_point(progress, totals)
        if not self._job.patience_steps or progress.is_best(point.held_out_loss):
            progress.keep_current_weights(point.held_out_loss)
        progress.curve.append(point)
        self._log(
            f"Step {point.step} of {self._settings.steps}: loss {point.training_loss:.4g}, "
            f"held out {point.held_out_loss:.4g}, {sum(point.windows_per_second):,.0f} windows/s"
        )

    def _curve_point(self, progress: TrainingProgress, totals: RoundTotals) -> CurvePoint:
        """Score the current weights, and return the whole group's losses and each worker's throughput."""
        member_losses = self._stepper.score(progress.state.weights, self._held_out_batches)
        member_losses = member_losses[self._sampler.has_held_out_cells]
        held_out_loss = float(member_losses.mean()) if member_losses.size else math.nan
        training_loss = totals.summed_loss / totals.steps
        # Each loss is weighted by its worker's share, so that the sum over workers is the mean over the batch.
        row = [self._batch_share * training_loss, self._batch_share * held_out_loss, self._windows_per_second(totals)]
        training_losses, held_out_losses, speeds = self._collectives.gather(row).T
        return CurvePoint(
            step=progress.step,
            unix_time_second=time.time(),
            training_loss=float(training_losses.sum()),
            held_out_loss=float(held_out_losses.sum()),
            windows_per_second=speeds.tolist(),
        )

    def _start_saving(self, progress: TrainingProgress, save_thread: ThreadPoolExecutor) -> None:
        """On worker 0, start writing a checkpoint and the TensorBoard file in the background."""
        if self._group.rank == 0:
            self._pending_save = save_thread.submit(
                self._save, progress.step, progress.to_bytes(), list(progress.curve)
            )

    def _save(self, step: int, checkpoint: bytes, curve: list[CurvePoint]) -> None:
        """Write the checkpoint and the TensorBoard file, each if the job has a folder for it."""
        if self._checkpoints:
            self._checkpoints.save(step, checkpoint)
        if self._job.events:
            write_events(self._job.events, curve)

    def _finish_saving(self) -> None:
        """Wait for any save that is in progress, and raise its error if it has failed."""
        if self._pending_save:
            self._pending_save.result()

    def _windows_per_second(self, totals: RoundTotals) -> float:
        """Return this worker's throughput in the given rounds, counting the windows of all members."""
        windows = totals.steps * len(self._slots) * self._job.problem.network.members
        return windows / totals.busy_seconds if windows else 0.0

    def _gather_reports(self, weights: Floats, totals: RoundTotals) -> list[WorkerReport]:
        """Exchange reports on the run with the other workers, and return all of them in order of rank."""
        report = WorkerReport(
            cells=len(self._sampler.cell_ids),
            slots=len(self._slots),
            windows_per_second=self._windows_per_second(totals),
            peak_memory_mb=_peak_memory_mb(),
            weights_checksum=zlib.crc32(weights.tobytes()) % FLOAT32_INTEGER_LIMIT,
            waiting_share=totals.waiting_seconds / totals.busy_seconds if totals.steps else 0,
        )
        return [
            WorkerReport(int(cells), int(slots), speed, memory_mb, int(checksum), waiting_share)
            for cells, slots, speed, memory_mb, checksum, waiting_share in self._collectives.gather(report).tolist()
        ]

    def _log(self, message: str) -> None:
        """Show the user a message, and tell the watchdog that this worker is alive. Only worker 0's text is shown."""
        self._group.heartbeat(message if self._group.rank == 0 else "")


def _peak_memory_mb() -> float:
    """Return the most memory that this process has held, in MiB."""
    # macOS reports bytes, and Linux KiB.
    units_per_mb = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_mb
