"""`fadecast pretrain`"""

import argparse
from pathlib import Path

from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default="prior", metavar="DIR", help="the folder to write to (default: prior)"
    )
    for name, meaning in (
        ("seed", "decides the campaigns and the first weights"),
        ("campaigns", "how many to simulate"),
        ("steps", "optimiser steps"),
        ("workers", "training processes"),
    ):
        parser.add_argument(f"--{name}", type=int, metavar="N", help=f"{meaning} (default: as for the shipped prior)")
    parser.epilog = "To use the new prior, copy both files over those in the package's lstm/fade folder."


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.fade.pretrain import Recipe, pretrain

    chosen = {name: getattr(args, name) for name in ("seed", "campaigns", "steps", "workers")}
    recipe = Recipe.shipped_with({name: value for name, value in chosen.items() if value is not None})
    for path in pretrain(recipe, settings, args.out, report_progress):
        print(path)
