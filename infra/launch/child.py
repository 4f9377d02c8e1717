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
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe

from fadecast.infra.launch.compilation import reusing_compilations
from fadecast.infra.launch.failures import Failure, as_failure
from fadecast.infra.launch.tf_config import TfConfig
from fadecast.infra.launch.watchdog import Watchdog, describe_silence
from fadecast.schemas.settings.train import Transport

LEAVING_SECONDS = 5


@dataclass(frozen=True)
class Orders:
    """What every worker of an attempt is given. It reaches the child through a pipe that only its parent holds."""

    job: bytes
    """Pickled."""
    secret: bytes = field(repr=False)
    transport: Transport
    timeout_seconds: float
    gpus: int = 0


@dataclass(frozen=True)
class Success:
    result: bytes


@contextlib.contextmanager
def run_in_child(
    orders: Orders, tf_config: str, cores: int, on_heartbeat: Callable[[str], None]
) -> Iterator[Success | Failure]:
    """Run the job as the worker that `tf_config` names.

    A failed child lives until the block ends, so that its error can be recorded before its peers report losing it.
    """
    ours, theirs = Pipe()
    with ours, _start(theirs, tf_config) as child:
        try:
            with Watchdog(orders.timeout_seconds, child.kill) as watchdog:
                outcome = _listen(ours, (orders, cores), watchdog, on_heartbeat)
            if isinstance(outcome, Success):
                ours.poll(LEAVING_SECONDS)
            silence = describe_silence(orders.timeout_seconds) if watchdog.has_fired else ""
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
    pipe: Connection, opening: tuple[Orders, int], watchdog: Watchdog, on_heartbeat: Callable[[str], None]
) -> Success | Failure | None:
    """The child's last word, or None if it died without one."""
    with contextlib.suppress(ConnectionError):
        pipe.send(opening)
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
    orders, cores = pipe.recv()
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        # Only GPUs need Keras. TensorFlow imports it all the same, which takes two seconds, and has no setting against
        # that; but it does carry on if the import fails.
        sys.modules["keras"] = None  # type: ignore[assignment]
    orphaned = threading.Thread(target=_exit_with_parent, args=[pipe])
    orphaned.start()
    try:
        with reusing_compilations():
            _work(orders, cores, pipe)
    except Exception as error:
        logging.exception("A training worker failed")
        pipe.send(as_failure(error))
        orphaned.join()
    # The result has been sent. TensorFlow has no call that stops its gRPC server, and its teardown can hang or crash.
    os._exit(0)


def _work(orders: Orders, cores: int, pipe: Connection) -> None:
    from fadecast.infra.launch.devices import limit_threads, require_gpus, take_gpus
    from fadecast.infra.launch.groups import join_group

    job = pickle.loads(orders.job)
    require_gpus(orders.gpus)
    take_gpus()  # Spark has hidden the other workers' GPUs.
    limit_threads(cores)
    group = join_group(TfConfig.parse(os.environ["TF_CONFIG"]), orders.transport, orders.secret, pipe.send)
    group.heartbeat()
    pipe.send(Success(pickle.dumps(job(group))))
    with contextlib.suppress(Exception):
        group.leave()


def _exit_with_parent(pipe: Connection) -> None:
    """The parent sends nothing after the job, so the pipe becomes readable only when it closes."""
    pipe.poll(None)
    os._exit(1)  # `sys.exit` would end only this thread, and the main one may be inside a collective for ever.
