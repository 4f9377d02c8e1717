"""A worker that something other than Spark has started: mpiexec, srun, or a person with a TF_CONFIG."""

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

from fadecast.infra.launch.compilation import reusing_compilations
from fadecast.infra.launch.failures import as_failure
from fadecast.infra.launch.tf_config import TfConfig
from fadecast.infra.launch.watchdog import Watchdog, describe_silence
from fadecast.schemas.errors import FadecastError, UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.workers import WorkerGroup

# MPICH and Slurm, Open MPI, and PMIx.
MPI_RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK")
SECRET_FILE = "workers.secret"
RESUME = "Start the workers again, and they resume from the last checkpoint."


def detect_launcher(environment: Mapping[str, str]) -> TfConfig | None:
    """Returns the workers that TF_CONFIG lists, or None under MPI, which knows them itself."""
    if "TF_CONFIG" in environment:
        return TfConfig.parse(environment["TF_CONFIG"])
    if any(variable in environment for variable in MPI_RANK_VARIABLES):
        return None
    raise UsageError("No launcher started this worker. Start it with `mpiexec -n 4 fadecast worker`, or set TF_CONFIG.")


def home_secret(home: Path) -> bytes:
    """Returns the secret of a home's workers. The first to ask makes it, in a file that only its user can read."""
    with tempfile.NamedTemporaryFile(dir=home, buffering=0) as draft, contextlib.suppress(FileExistsError):
        draft.write(secrets.token_hex().encode())
        os.link(draft.name, home / SECRET_FILE)
    return (home / SECRET_FILE).read_bytes()


def work_and_exit(
    config: TfConfig | None, work: Callable[[WorkerGroup], object], settings: Settings, say: Callable[[str], None]
) -> NoReturn:
    """Join the group, work, and end the process.

    It ends with `os._exit`, since nothing else works: the watchdog's thread must end a process whose main thread hangs
    in a collective, and on an ordinary exit TensorFlow and MPI wait for peers that may be gone.
    """

    def fail(message: str, code: int = 1) -> NoReturn:
        say(f"fadecast: {message}")
        os._exit(code)

    def heartbeat(news: str) -> None:
        watchdog.heartbeat()
        if news:
            say(news)

    timeout_seconds, log = settings.train.timeout_seconds, settings.home / "logs" / f"worker-{socket.gethostname()}.log"
    _divert_chatter(log)
    silence = f"This worker {describe_silence(timeout_seconds)}. Check that every worker is running. {RESUME}"
    with Watchdog(timeout_seconds, lambda: fail(silence)) as watchdog:
        try:
            with reusing_compilations():
                from fadecast.infra.launch.devices import limit_threads, take_gpus
                from fadecast.infra.launch.groups import join_group
                from fadecast.infra.launch.mpi_group import MpiGroup

                limit_threads(1)
                if config:
                    take_gpus(*config.place_on_machine())
                    group = join_group(config, settings.train.transport, home_secret(settings.home), heartbeat)
                else:
                    group = MpiGroup(heartbeat)
                work(group)
        except FadecastError as error:
            fail(str(error), error.exit_code)
        except Exception as error:
            logging.exception("A training worker failed")
            failure = as_failure(error)
            fail(f"This worker {failure.what}. {RESUME if failure.is_loss else f'{log} has the details.'}")
        sys.stdout.flush()
        with contextlib.suppress(Exception):
            group.leave()
    os._exit(0)


def _divert_chatter(log: Path) -> None:
    """TensorFlow writes to descriptor 2, while our own messages follow `sys.stderr` to where that used to lead."""
    log.parent.mkdir(parents=True, exist_ok=True)
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1)
    logging.basicConfig(filename=log)
    with log.open("ab") as stream:
        os.dup2(stream.fileno(), 2)
