"""A worker in a process of its own.

TensorFlow can join only one group in a process's life, while Spark reuses its Python workers; and a worker that hangs
in a collective can be stopped only by killing it.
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
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any

from fadecast.infra.launch.compilation import reusing_compilations
from fadecast.infra.launch.watchdog import Watchdog, describe_silence
from fadecast.schemas.errors import FadecastError

LEAVING_SECONDS = 5


@dataclass(frozen=True)
class Failure:
    what: str
    """Follows "Worker 3 "."""
    is_loss: bool
    """The worker or a peer was lost, so that another attempt may succeed."""


@dataclass(frozen=True)
class Success:
    result: bytes


@contextlib.contextmanager
def run_in_child(
    job: bytes, tf_config: str, cores: int, timeout_seconds: float, on_heartbeat: Callable[[str], None], gpus: int = 0
) -> Iterator[Success | Failure]:
    """Run a pickled job as the worker that `tf_config` names.

    A failed child lives until the block ends, so that its error can be recorded before its peers report losing it.
    """
    ours, theirs = Pipe()
    with ours, _start(theirs, tf_config) as child:
        try:
            with Watchdog(timeout_seconds, child.kill) as watchdog:
                outcome = _listen(ours, (job, cores, gpus), watchdog, on_heartbeat)
            if isinstance(outcome, Success):
                ours.poll(LEAVING_SECONDS)
            silence = describe_silence(timeout_seconds) if watchdog.has_fired else ""
            yield outcome or Failure(silence or _describe_exit(child.wait()), is_loss=True)
        finally:
            child.kill()


def _start(pipe: Connection, tf_config: str) -> subprocess.Popen[bytes]:
    # -P keeps the working folder off the path. On YARN our code is a zip that only sys.path knows of.
    command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()", str(pipe.fileno())]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "TF_CONFIG": tf_config}
    with pipe:
        return subprocess.Popen(command, env=environment, pass_fds=[pipe.fileno()], stdin=subprocess.DEVNULL, stdout=2)


def _listen(
    pipe: Connection, orders: tuple[bytes, int, int], watchdog: Watchdog, on_heartbeat: Callable[[str], None]
) -> Success | Failure | None:
    """The child's last word, or None if it died without one."""
    with contextlib.suppress(ConnectionError):
        pipe.send(orders)
    while True:
        try:
            message: str | Success | Failure = pipe.recv()
        except (EOFError, OSError):
            return None
        if not isinstance(message, str):
            return message
        watchdog.heartbeat()
        on_heartbeat(message)


def _describe_exit(code: int) -> str:
    if code == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    return f"died of {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"


def main() -> None:
    pipe = Connection(int(sys.argv[1]))
    job, cores, gpus = pipe.recv()
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        # Only GPUs need Keras. TensorFlow imports it all the same, which takes two seconds, and has no setting against
        # that; but it does carry on if the import fails.
        sys.modules["keras"] = None  # type: ignore[assignment]
    orphaned = threading.Thread(target=_exit_with_parent, args=[pipe])
    orphaned.start()
    try:
        with reusing_compilations():
            _work(pickle.loads(job), cores, gpus, pipe)
    except Exception as error:
        logging.exception("A training worker failed")
        pipe.send(as_failure(error))
        orphaned.join()
    # The result has been sent. TensorFlow has no call that stops its gRPC server, and its teardown can hang or crash.
    os._exit(0)


def _work(job: Callable[[Any], object], cores: int, gpus: int, pipe: Connection) -> None:
    from fadecast.infra.launch.devices import require_gpus
    from fadecast.infra.launch.tensorflow_group import TensorFlowGroup

    require_gpus(gpus)
    group = TensorFlowGroup(cores, pipe.send)
    group.heartbeat()
    pipe.send(Success(pickle.dumps(job(group))))
    with contextlib.suppress(Exception):
        group.leave()


def as_failure(error: Exception) -> Failure:
    tensorflow_group = sys.modules.get("fadecast.infra.launch.tensorflow_group")
    if tensorflow_group and isinstance(error, tensorflow_group.CONNECTION_ERRORS):
        return Failure(f"lost touch with another ({type(error).__name__})", is_loss=True)
    cause = str(error) if isinstance(error, FadecastError) else f"{type(error).__name__}: {error}"
    return Failure(f"failed: {cause}", is_loss=False)


def _exit_with_parent(pipe: Connection) -> None:
    """The parent sends nothing after the job, so the pipe becomes readable only when it closes."""
    pipe.poll(None)
    os._exit(1)  # `sys.exit` would end only this thread, and the main one may be inside a collective for ever.
