"""Running a worker in a child process of its Spark task.

There are two reasons for the child. TensorFlow can join only one group in the life of a process, while Spark reuses
its Python workers. And a worker that hangs in a collective can be stopped only by killing it.

The parent sends the `WorkerSpec` through a pipe. The child sends heartbeats and then its outcome, and waits to be
killed, because TensorFlow has no call that stops its gRPC server, and its teardown can hang or crash.
"""

import contextlib
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe

from fadecast.infra.launch.compilation import compilation_cache
from fadecast.infra.launch.tf_config import TfConfig
from fadecast.infra.launch.watchdog import Watchdog, describe_timeout
from fadecast.infra.launch.worker_failure import WorkerFailure, classify_error
from fadecast.schemas.settings.train import Transport

# How long a child that has finished may take to leave its group, before it is killed anyway.
LEAVE_GROUP_SECONDS = 5
STDERR_DESCRIPTOR = 2


@dataclass(frozen=True)
class WorkerSpec:
    """What every worker of an attempt is given. It reaches the child through a pipe that only its parent holds."""

    pickled_job: bytes
    secret: bytes = field(repr=False)
    """What the workers prove to each other when they connect."""
    transport: Transport
    timeout_seconds: float
    """How long the worker may send no heartbeat before it is killed."""
    gpus: int = 0
    """The number of GPUs that Spark has assigned to the worker."""


@dataclass(frozen=True)
class WorkerSuccess:
    """The outcome of a worker whose job has returned."""

    pickled_result: bytes


@contextlib.contextmanager
def run_in_child(
    spec: WorkerSpec, tf_config: str, cores: int, on_heartbeat: Callable[[str], None]
) -> Iterator[WorkerSuccess | WorkerFailure]:
    """Run the job in a child process, as the worker that `tf_config` names, and yield its outcome.

    The child is killed when the block ends. Until then a failed child keeps its connections, so that its error can be
    recorded before its peers report losing it.
    """
    parent_end, child_end = Pipe()
    with parent_end, _start_child(child_end, tf_config) as child:
        try:
            with Watchdog(spec.timeout_seconds, child.kill) as watchdog:
                with contextlib.suppress(ConnectionError):  # A child that has died already is noticed below.
                    parent_end.send((spec, cores))
                outcome = _wait_for_outcome(parent_end, watchdog, on_heartbeat)
            if isinstance(outcome, WorkerSuccess):
                parent_end.poll(LEAVE_GROUP_SECONDS)  # The child sends one more message once it has left its group.
            elif outcome is None and watchdog.has_fired:
                outcome = WorkerFailure(describe_timeout(spec.timeout_seconds), is_retryable=True)
            elif outcome is None:
                outcome = WorkerFailure(_describe_exit(child.wait()), is_retryable=True)
            yield outcome
        finally:
            child.kill()


def _start_child(pipe: Connection, tf_config: str) -> subprocess.Popen[bytes]:
    """Start a Python process that runs `main`, and hand it this end of the pipe. Its output goes to our stderr."""
    # -P keeps the working folder off the path. On YARN our code is a zip that only sys.path knows of.
    command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()", str(pipe.fileno())]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "TF_CONFIG": tf_config}
    with pipe:
        return subprocess.Popen(
            command, env=environment, pass_fds=[pipe.fileno()], stdin=subprocess.DEVNULL, stdout=STDERR_DESCRIPTOR
        )


def _wait_for_outcome(
    pipe: Connection, watchdog: Watchdog, on_heartbeat: Callable[[str], None]
) -> WorkerSuccess | WorkerFailure | None:
    """Pass on the child's heartbeats until it sends its outcome, and return that, or None if the child dies first."""
    while True:
        try:
            message: str | WorkerSuccess | WorkerFailure = pipe.recv()
        except (EOFError, OSError):
            return None
        if not isinstance(message, str):
            return message
        watchdog.heartbeat()
        on_heartbeat(message)


def _describe_exit(code: int) -> str:
    """Return a phrase such as "died of SIGSEGV" for a child's exit code."""
    if code == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    if code < 0:
        return f"died of {signal.Signals(-code).name}"
    return f"exited with code {code}"


def main() -> None:
    """Run the job that arrives on the pipe with file descriptor `sys.argv[1]`, and then wait to be killed."""
    pipe = Connection(int(sys.argv[1]))
    spec, cores = pipe.recv()
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        _prevent_keras_import()
    parent_watcher = threading.Thread(target=_exit_when_parent_dies, args=[pipe])
    parent_watcher.start()
    try:
        with compilation_cache():
            _run_job(spec, cores, pipe)
    except Exception as error:
        logging.exception("A training worker failed")
        pipe.send(classify_error(error))
    parent_watcher.join()


def _prevent_keras_import() -> None:
    """Make `import keras` fail in this process, so that TensorFlow starts without it.

    Only training on a GPU uses Keras. TensorFlow imports it anyway and has no setting against that, but carries on if
    the import fails. With TensorFlow 2.22, this cuts every worker's start from 4.6 to 3.0 s of processor time, and
    its memory from 615 to 514 MB. The executor sizes in `jobs/catalog.py` were set with that memory saved.
    """
    sys.modules["keras"] = None  # type: ignore[assignment]


def _run_job(spec: WorkerSpec, cores: int, pipe: Connection) -> None:
    """Set up TensorFlow, join the group, run the job, send its result to the parent, and leave the group."""
    from fadecast.infra.launch.devices import limit_threads, require_gpus, take_gpus
    from fadecast.infra.launch.transport import join_group

    job = pickle.loads(spec.pickled_job)
    require_gpus(spec.gpus)
    take_gpus()  # Spark has hidden the other workers' GPUs.
    limit_threads(cores)
    group = join_group(TfConfig.parse(os.environ["TF_CONFIG"]), spec.transport, spec.secret, pipe.send)
    group.heartbeat()
    result = job(group)
    pipe.send(WorkerSuccess(pickle.dumps(result)))
    with contextlib.suppress(Exception):  # The result stands, even if a peer has gone by now.
        group.leave()
    pipe.send("")  # This tells the parent that it may kill this process.


def _exit_when_parent_dies(pipe: Connection) -> None:
    """Wait until the parent's end of the pipe closes, and then end this process, so that no orphan keeps training."""
    pipe.poll(None)  # The parent sends nothing after the spec, so the pipe becomes readable only when it closes.
    os._exit(1)  # `sys.exit` would end only this thread, and the main one may hang in a collective for ever.
