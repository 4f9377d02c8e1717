"""Running training workers on this machine, each on a core of its own, for benchmarks and tests. Needs Linux."""

import contextlib
import json
import os
import pickle
import secrets
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fadecast.infra.launch.child import WorkerSpec, run_in_child
from fadecast.infra.launch.worker_failure import WorkerFailure
from fadecast.schemas.settings.train import Transport
from fadecast.schemas.workers import WorkerGroup

Result = TypeVar("Result")

TIMEOUT_SECONDS = 600


def core_of(rank: int) -> int:
    """Return the core to pin the worker of this rank to, among those that the parent process may use."""
    cores = sorted(os.sched_getaffinity(os.getppid()))
    return cores[rank % len(cores)]


def tf_configs(workers: int) -> list[str]:
    """Return a TF_CONFIG value for each worker of a group, on free ports of the loopback interface."""
    with contextlib.ExitStack() as stack:
        listening = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(workers)]
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in listening]}
    return [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": rank}}) for rank in range(workers)]


def run_workers(job: Callable[[WorkerGroup], Result], workers: int, transport: Transport = "sockets") -> list[Result]:
    """Run the job in the same kind of child processes that Spark's tasks start, and return each worker's result."""
    spec = WorkerSpec(pickle.dumps(job), secrets.token_bytes(), transport, TIMEOUT_SECONDS)

    def run_worker(rank: int, tf_config: str) -> Result:
        """Run one worker on its core and return its result, or exit if it fails."""
        os.sched_setaffinity(0, {core_of(rank)})  # This pins only this thread, and the child that it starts.
        with run_in_child(spec, tf_config, 1, lambda message: None) as outcome:
            if isinstance(outcome, WorkerFailure):
                raise SystemExit(f"Worker {rank} {outcome.description}")
            result: Result = pickle.loads(outcome.pickled_result)
            return result

    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with ThreadPoolExecutor(workers) as threads:
        return list(threads.map(run_worker, range(workers), tf_configs(workers)))


@contextlib.contextmanager
def half_speed(core: int) -> Iterator[None]:
    """Take half of a core's time with a busy loop while the block runs.

    The loop has a session of its own. Linux shares a core equally between sessions, whatever their numbers of threads.
    """
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"], start_new_session=True) as spinner:
        try:
            os.sched_setaffinity(spinner.pid, {core})
            yield
        finally:
            spinner.kill()
