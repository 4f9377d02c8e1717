"""The ingest step. Tasks read files, then rebuild the cells that changed, then drop what has been superseded."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobs.steps.step import Step


def run(step: "Step") -> None:
    from jobs.steps.ingest.nightly import ingest  # Not above, since `inspect` and every task import this package.

    ingest(step)
