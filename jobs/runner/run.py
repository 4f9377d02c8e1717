"""A run, and the transaction in which it changes the lake and records how it ended."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime

from fadecast.infra.storage import Location
from fadecast.jobs.lake import Lake, Transaction
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.runner.task_errors import fail_if_any_task_failed
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings


@dataclass(frozen=True)
class Run:
    """What all steps of one run share: its id and date, where the logs are, and the settings."""

    run_id: str
    run_date: date
    inbox: Location
    settings: Settings
    log: Callable[[str], None]
    """Shows the user one line of progress."""
    submitted: bool = False
    """Whether spark-submit started this process, in which case its step has been planned already."""
    defer_audit: bool = False
    """Whether a later task runs a step's audit. If not, the audit follows its step at once."""


@contextlib.contextmanager
def record_outcome(transaction: Transaction) -> Iterator[Transaction]:
    """Yield the transaction, and when the block ends commit it and release the lake.

    If the block raises, its uncommitted changes are rolled back, and the run is recorded as failed with that error.
    """
    try:
        yield transaction
        fail_if_any_task_failed(transaction.run)
        transaction.commit(release=True)
    except BaseException as error:
        failed_step = transaction.run["step"]
        transaction.rollback()
        transaction.run.update({"state": "failed", "step": failed_step, "error": summarise_error(error)})
        # The cause may be a full disk or a lost claim, and then that is the error to show.
        with contextlib.suppress(FadecastError, OSError):
            transaction.commit(release=True)
        raise


@contextlib.contextmanager
def manual_run(settings: Settings, command: str, ledger: Ledger | None = None) -> Iterator[Transaction]:
    """Yield a transaction for a command such as `forget`, which is recorded as a run of its own.

    It is committed when the block ends. Given a `ledger`, it fails if anyone has committed since that was opened.
    """
    now = datetime.now(UTC)
    run_id = f"{command}-{now:%Y%m%dT%H%M%S.%f}"
    with record_outcome(Lake.of(settings).begin(run_id, now.date(), ledger, step=command)) as transaction:
        yield transaction
        transaction.run["state"] = "finished"


def summarise_error(error: BaseException) -> str:
    """Return the message of one of our own errors, or the type and first line of any other."""
    if isinstance(error, FadecastError):
        return str(error)
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
