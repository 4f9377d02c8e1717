"""`fadecast models list|show|promote|unpin`"""

import argparse
from typing import TYPE_CHECKING

from fadecast.jobs.cli.terminal import print_table, report_progress
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings

if TYPE_CHECKING:
    from fadecast.jobs.lake import Snapshot
    from fadecast.jobs.models.registry import Registry

LISTED = (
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
SCORES = ("method", "cohort", "measure", "horizon_cycles", "cells", "error", "bias", "coverage", "skill")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        choices=("list", "show", "promote", "unpin"),
        help="`promote` makes a model current, and keeps it so until `unpin`",
    )
    parser.add_argument("model", nargs="?", type=int, metavar="VERSION", help="`show` defaults to the current model")
    parser.add_argument(
        "--model", dest="name", choices=("fade", "state"), default="fade", help="which model (default: %(default)s)"
    )


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.models.registry import Registry

    lake = Lake.of(settings).require().snapshot()
    registry = Registry.of(lake, settings, args.name)
    if args.action == "list":
        print_table(LISTED, ([row[name] for name in LISTED] for row in registry.all_rows))
    elif args.action == "show":
        _show(lake, registry, registry.require_current() if args.model is None else args.model)
    elif args.action == "unpin":
        if args.model is not None:
            registry.require_model_name(args.model)
        _unpin(settings, registry)
    elif args.model is None:
        raise UsageError("Name the model to promote, as `fadecast models promote 3`.")
    else:
        registry.require_model_name(args.model)  # Before the claim, so that a slip leaves no failed run behind.
        _promote(settings, args.name, args.model)


def _show(lake: "Snapshot", registry: "Registry", version: int) -> None:
    from fadecast.schemas.tables.models import ACCURACY

    for name, value in (registry.row(version) | {"folder": registry.folder(version)}).items():
        if name != "loss_curve":
            print(f"{name}: {value}")
    print()
    scores = (row for row in lake.rows(ACCURACY) if row["model_version"] == version)
    print_table(SCORES, ([row[name] for name in SCORES] for row in scores))


def _promote(settings: Settings, name: str, version: int) -> None:
    from fadecast.jobs.fade.migration import open_model
    from fadecast.jobs.models.registry import Registry
    from fadecast.jobs.runner.run import manual_run
    from fadecast.schemas.tables.models import FADE

    with manual_run(settings, "promote") as transaction:
        if name == FADE:
            open_model(transaction, settings, version, report_progress)
        Registry.of(transaction, settings, name).promote(transaction, version)
    unpin = "fadecast models unpin" + ("" if name == FADE else f" --model {name}")
    report_progress(f"Model {version} is now the current {name} model. Every night uses it until you run `{unpin}`.")


def _unpin(settings: Settings, registry: "Registry") -> None:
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
