"""A worker that something other than Spark has started: mpiexec, srun, or a person with a TF_CONFIG."""

import contextlib
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, NoReturn

from fadecast.infra.launch.child import as_failure
from fadecast.infra.launch.compilation import reusing_compilations
from fadecast.infra.launch.watchdog import Watchdog, describe_silence
from fadecast.schemas.errors import FadecastError, UsageError
from fadecast.schemas.workers import WorkerGroup

Launcher = Literal["tensorflow", "mpi"]

# MPICH and Slurm, Open MPI, and PMIx.
MPI_RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK")
TF_CONFIG_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
RESUME = "Start the workers again, and they resume from the last checkpoint."


def detect_launcher(environment: Mapping[str, str]) -> Launcher:
    if "TF_CONFIG" in environment:
        if not _is_list_of_workers(environment["TF_CONFIG"]):
            raise UsageError(f"TF_CONFIG must list only workers and say which this is, as in {TF_CONFIG_EXAMPLE}.")
        return "tensorflow"
    if any(variable in environment for variable in MPI_RANK_VARIABLES):
        return "mpi"
    raise UsageError("No launcher started this worker. Start it with `mpiexec -n 4 fadecast worker`, or set TF_CONFIG.")


def _is_list_of_workers(text: str) -> bool:
    try:
        config = json.loads(text)
        addresses, task = config["cluster"]["worker"], config["task"]
        return (
            set(config["cluster"]) == {task["type"]}
            and all(re.fullmatch(r".+:\d+", address) for address in addresses)
            and len(set(addresses)) == len(addresses)
            and isinstance(task["index"], int)
            and 0 <= task["index"] < len(addresses)
        )
    except (ValueError, KeyError, TypeError):
        return False


def work_and_exit(
    launcher: Launcher,
    work: Callable[[WorkerGroup], object],
    timeout_seconds: float,
    log: Path,
    say: Callable[[str], None],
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

    _divert_chatter(log)
    silence = f"This worker {describe_silence(timeout_seconds)}. Check that every worker is running. {RESUME}"
    with Watchdog(timeout_seconds, lambda: fail(silence)) as watchdog:
        try:
            with reusing_compilations():
                from fadecast.infra.launch.mpi_group import MpiGroup
                from fadecast.infra.launch.tensorflow_group import TensorFlowGroup

                group = MpiGroup(1, heartbeat) if launcher == "mpi" else TensorFlowGroup(1, heartbeat)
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
