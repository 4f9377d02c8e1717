"""`fadecast models list|show|promote|unpin`: review the trained models, and choose the current one."""

import argparse
from typing import TYPE_CHECKING

from fadecast.jobs.cli.terminal import print_table, report_progress
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings

if TYPE_CHECKING:
    from fadecast.jobs.lake import Snapshot
    from fadecast.jobs.models.registry import Registry

MODEL_COLUMNS = (
    "model_version",
    "model_name",
    "run_date",
    "method",
    "is_current",
    "is_pinned",
    "cells",
    "soh_error_points",
    "life_error_pct",
    "reason",
)
SCORE_COLUMNS = ("method", "cohort", "measure", "horizon_cycles", "cells", "error", "bias", "coverage", "skill")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument(
        "action",
        choices=("list", "show", "promote", "unpin"),
        help="`promote` makes a model current, and keeps it so until `unpin`",
    )
    parser.add_argument(
        "model_version", nargs="?", type=int, metavar="VERSION", help="`show` defaults to the current model"
    )
    parser.add_argument(
        "--model",
        dest="model_name",
        choices=("fade", "state"),
        default="fade",
        help="which model (default: %(default)s)",
    )


def run(args: argparse.Namespace, settings: Settings) -> None:
    """List, show, promote or unpin versions of the model that `--model` names."""
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.models.registry import Registry

    lake = Lake.of(settings).require().snapshot()
    registry = Registry.of(lake, settings, args.model_name)
    if args.action == "list":
        print_table(MODEL_COLUMNS, ([row.get(name) for name in MODEL_COLUMNS] for row in registry.all_rows))
    elif args.action == "show":
        version = registry.require_current() if args.model_version is None else args.model_version
        _print_model(lake, registry, version)
    elif args.action == "unpin":
        if args.model_version is not None:
            registry.require_version(args.model_version)
        _unpin(settings, registry)
    elif args.model_version is None:
        raise UsageError("Name the model to promote, as `fadecast models promote 3`.")
    else:
        # Checked before a run is begun, so that a mistyped version leaves no failed run behind.
        registry.require_version(args.model_version)
        _promote(settings, args.model_name, args.model_version)


def _print_model(lake: "Snapshot", registry: "Registry", version: int) -> None:
    """Print a model's row of `models`, its folder, and its backtest scores."""
    from fadecast.schemas.tables.models import ACCURACY

    for name, value in (registry.row(version) | {"folder": registry.folder(version)}).items():
        if name != "loss_curve":
            print(f"{name}: {value}")
    print()
    scores = (row for row in lake.rows(ACCURACY) if row["model_version"] == version)
    print_table(SCORE_COLUMNS, ([row[name] for name in SCORE_COLUMNS] for row in scores))


def _promote(settings: Settings, name: str, version: int) -> None:
    """Make a version the current `fade` or `state` model, and pin it so that training does not replace it."""
    from fadecast.jobs.fade.migration import open_model
    from fadecast.jobs.models.registry import Registry
    from fadecast.jobs.runner.run import manual_run
    from fadecast.schemas.tables.models import FADE

    with manual_run(settings, "promote") as transaction:
        if name == FADE:
            # Opening it shows that it loads, and refits a model of an earlier release.
            open_model(transaction, settings, version, report_progress)
        Registry.of(transaction, settings, name).promote(transaction, version)
    unpin = "fadecast models unpin" if name == FADE else f"fadecast models unpin --model {name}"
    report_progress(f"Model {version} is now the current {name} model. Every night uses it until you run `{unpin}`.")


def _unpin(settings: Settings, registry: "Registry") -> None:
    """Let training replace the pinned model again, if there is one."""
    from fadecast.jobs.models.registry import Registry
    from fadecast.jobs.runner.run import manual_run

    if registry.pinned is None:
        report_progress(f"No {registry.name} model is pinned.")
        return
    with manual_run(settings, "unpin") as transaction:
        Registry.of(transaction, settings, registry.name).unpin(transaction)
    report_progress(
        f"Model {registry.pinned} is no longer pinned. The next {registry.name} model that tests well replaces it."
    )
