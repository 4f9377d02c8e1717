"""Running a worker that something other than Spark has started: mpiexec, srun, or a person with a TF_CONFIG."""

import contextlib
import logging
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

from fadecast.infra.launch.child import STDERR_DESCRIPTOR
from fadecast.infra.launch.compilation import compilation_cache
from fadecast.infra.launch.tf_config import TfConfig
from fadecast.infra.launch.watchdog import Watchdog, describe_timeout
from fadecast.infra.launch.worker_failure import classify_error
from fadecast.schemas.errors import FadecastError, UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.workers import WorkerGroup

# Set by MPICH and Slurm, by Open MPI, and by PMIx.
MPI_RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK")
SECRET_FILE = "workers.secret"
RESUME_ADVICE = "Start the workers again, and they resume from the last checkpoint."


def detect_launcher(environment: Mapping[str, str]) -> TfConfig | None:
    """Return the parsed TF_CONFIG if that variable is set, or None if MPI has started this process.

    Raises:
        UsageError: If neither is the case, or TF_CONFIG is malformed.
    """
    if "TF_CONFIG" in environment:
        return TfConfig.parse(environment["TF_CONFIG"])
    if any(variable in environment for variable in MPI_RANK_VARIABLES):
        return None
    raise UsageError("No launcher started this worker. Start it with `mpiexec -n 4 fadecast worker`, or set TF_CONFIG.")


def home_secret(home: Path) -> bytes:
    """Return the secret with which workers authenticate each other, from a file in the home folder.

    If the file is missing, it is created with a random secret, readable only by this user.
    """
    # A hard link appears whole, and fails if the file exists. So workers that start together get the same secret.
    with tempfile.NamedTemporaryFile(dir=home, buffering=0) as candidate, contextlib.suppress(FileExistsError):
        candidate.write(secrets.token_hex().encode())
        os.link(candidate.name, home / SECRET_FILE)
    return (home / SECRET_FILE).read_bytes()


def run_standalone_worker(
    config: TfConfig | None, work: Callable[[WorkerGroup], object], settings: Settings, log: Callable[[str], None]
) -> None:
    """Join the other workers, call `work` with the group, and leave the group.

    If the work fails or makes no progress for `train.timeout_seconds`, this logs the cause and ends the process.

    Args:
        config: The workers that TF_CONFIG lists, or None under MPI.
        work: What every worker does.
        settings: Gives the home, the transport and the timeout.
        log: Receives each line of progress, and any failure.
    """

    def abort(message: str, exit_code: int = 1) -> NoReturn:
        """Log the message, and end the process at once, from any thread."""
        log(f"fadecast: {message}")
        # `sys.exit` would not do. In the watchdog's thread it leaves the main thread hanging in a collective, and on an
        # ordinary exit TensorFlow and MPI wait for peers that may be gone.
        os._exit(exit_code)

    def on_heartbeat(message: str) -> None:
        """Reset the watchdog, and log the message if there is one."""
        watchdog.heartbeat()
        if message:
            log(message)

    log_file = settings.home / "logs" / f"worker-{socket.gethostname()}.log"
    _redirect_library_output(log_file)
    timeout_seconds = settings.train.timeout_seconds
    timed_out = f"This worker {describe_timeout(timeout_seconds)}. Check that every worker is running. {RESUME_ADVICE}"
    with Watchdog(timeout_seconds, lambda: abort(timed_out)) as watchdog:
        try:
            with compilation_cache():
                group = _join_other_workers(config, settings, on_heartbeat)
                work(group)
        except FadecastError as error:
            abort(str(error), error.exit_code)
        except Exception as error:
            logging.exception("A training worker failed")
            failure = classify_error(error)
            advice = RESUME_ADVICE if failure.is_retryable else f"{log_file} has the details."
            abort(f"This worker {failure.description}. {advice}")
        sys.stdout.flush()  # The watchdog may yet end the process, if a peer hangs while leaving.
        with contextlib.suppress(Exception):  # The work is done, even if a peer has gone by now.
            group.leave()


def _join_other_workers(
    config: TfConfig | None, settings: Settings, on_heartbeat: Callable[[str], None]
) -> WorkerGroup:
    """Limit TensorFlow to one core and a share of the GPUs, and join the workers of `config`, or else those of MPI."""
    # These load TensorFlow.
    from fadecast.infra.launch.devices import limit_threads, take_gpus
    from fadecast.infra.launch.mpi_group import MpiGroup
    from fadecast.infra.launch.transport import join_group

    limit_threads(1)
    if config is None:
        return MpiGroup(on_heartbeat)
    take_gpus(config.local_rank, config.local_workers)
    return join_group(config, settings.train.transport, home_secret(settings.home), on_heartbeat)


def _redirect_library_output(log_file: Path) -> None:
    """Send Python's logging, and what TensorFlow writes to file descriptor 2, to the log file.

    `sys.stderr` is moved to a copy of the old descriptor, so fadecast's own messages still reach the user.
    """
    log_file.parent.mkdir(parents=True, exist_ok=True)
    sys.stderr = os.fdopen(os.dup(STDERR_DESCRIPTOR), "w", buffering=1)
    logging.basicConfig(filename=log_file)
    with log_file.open("ab") as stream:
        os.dup2(stream.fileno(), STDERR_DESCRIPTOR)
