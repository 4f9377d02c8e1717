"""Workers on this machine, each on a core of its own. Needs Linux."""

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
    cores = sorted(os.sched_getaffinity(os.getppid()))
    return cores[rank % len(cores)]


def tf_configs(workers: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        listening = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(workers)]
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in listening]}
    return [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": rank}}) for rank in range(workers)]


def run_workers(job: Callable[[WorkerGroup], Result], workers: int, transport: Transport = "sockets") -> list[Result]:
    """Each worker's result, from the same child processes that Spark's tasks start."""
    spec = WorkerSpec(pickle.dumps(job), secrets.token_bytes(), transport, TIMEOUT_SECONDS)

    def work(rank: int, tf_config: str) -> Result:
        os.sched_setaffinity(0, {core_of(rank)})  # Of this thread only, and its child inherits it.
        with run_in_child(spec, tf_config, 1, lambda message: None) as outcome:
            if isinstance(outcome, WorkerFailure):
                raise SystemExit(f"Worker {rank} {outcome.description}")
            result: Result = pickle.loads(outcome.pickled_result)
            return result

    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with ThreadPoolExecutor(workers) as threads:
        return list(threads.map(work, range(workers), tf_configs(workers)))


@contextlib.contextmanager
def half_speed(core: int) -> Iterator[None]:
    """A busy loop takes half of this core: Linux shares it by session, however many threads the other one has."""
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"], start_new_session=True) as spinner:
        try:
            os.sched_setaffinity(spinner.pid, {core})
            yield
        finally:
            spinner.kill()
