"""Run a fadecast command, and kill it and its children with SIGKILL inside one of its writes.

python -m benchmarks.faults_killer NUMBER SECONDS COMMAND...

The kill comes SECONDS after write NUMBER begins, or as it ends if that is sooner. With NUMBER -1 nothing is killed.
Each write is named on stdout.
"""

import contextlib
import itertools
import sys
import threading
from collections.abc import Callable
from typing import Any

import psutil

from fadecast.jobs.cli.main import main
from fadecast.jobs.lake.delta import DeltaLog
from fadecast.jobs.models.registry import Registry
from fadecast.jobs.publish import duckdb_file

# Where each kind of write is, and how to name it from its first argument.
WRITES: list[tuple[object, str, Callable[[Any], str]]] = [
    (DeltaLog, "commit", lambda log: f"the commit of {log.table.name}"),
    (Registry, "add", lambda _: "writing the model folder"),
    (duckdb_file, "publish_to_duckdb", lambda _: "the publish"),
]


def kill_all(processes: list[psutil.Process]) -> None:
    """Send SIGKILL to each process that still exists."""
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def _install_kill(fatal_number: int, seconds: float) -> None:
    """Patch WRITES so that this process and its children are killed `seconds` into write `fatal_number` (from 0)."""
    numbers = itertools.count()

    def wrap(write: Callable[..., None], name: Callable[[Any], str]) -> Callable[..., None]:
        """Return a replacement for a write function that counts its calls and can kill the process."""

        def write_or_die(*arguments: Any, **keywords: Any) -> None:
            """Print the write's name and do it. If it is the fatal one, kill everything during it or at its end."""
            print(name(arguments[0]), flush=True)
            if next(numbers) != fatal_number:
                write(*arguments, **keywords)
                return
            processes = [*psutil.Process().children(recursive=True), psutil.Process()]
            threading.Timer(seconds, kill_all, [processes]).start()
            write(*arguments, **keywords)
            kill_all(processes)

        return write_or_die

    for owner, attribute, name in WRITES:
        setattr(owner, attribute, wrap(getattr(owner, attribute), name))


if __name__ == "__main__":
    _install_kill(fatal_number=int(sys.argv[1]), seconds=float(sys.argv[2]))
    sys.exit(main(sys.argv[3:]))
