"""`fadecast pretrain`: train the pretrained fade model, called the prior, from scratch on simulated cells."""

import argparse
from pathlib import Path

from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.settings import Settings

# The fields of the recipe that a flag can change, with each flag's help.
RECIPE_FLAGS = {
    "seed": "the seed of the simulated test campaigns and of the first weights",
    "campaigns": "how many test campaigns to simulate",
    "steps": "how many optimiser steps to take",
    "workers": "how many processes to train in",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument(
        "--out", type=Path, default="prior", metavar="DIR", help="the folder to write to (default: prior)"
    )
    for name, meaning in RECIPE_FLAGS.items():
        parser.add_argument(f"--{name}", type=int, metavar="N", help=f"{meaning} (default: as for the shipped prior)")
    parser.epilog = "To use the new prior, copy both files over those in the package's lstm/fade folder."


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Train a prior as the packaged one was trained, except where a flag is given, and print its files' paths."""
    from fadecast.jobs.fade.pretrain import Recipe, pretrain

    flags = {name: getattr(args, name) for name in RECIPE_FLAGS}
    recipe = Recipe.shipped_with({name: value for name, value in flags.items() if value is not None})
    for path in pretrain(recipe, settings, args.out, report_progress):
        print(path)
