"""`fadecast repair INBOX`"""

import argparse

from fadecast.jobs.cli import load
from fadecast.jobs.cli.arguments import existing_folder
from fadecast.jobs.cli.terminal import say
from fadecast.schemas.settings import Settings

add_arguments = load.add_arguments


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.maintain.repair import repair, repair_runs
    from fadecast.jobs.runner.night import changing_by_hand

    inbox = existing_folder(args.inbox)
    repair_runs(Lake.of(settings).require(), say)
    with changing_by_hand(settings, "repair") as lake:
        repair(lake, settings, inbox, say)
    load.run(args, settings)
    say("The lake is whole. The forecasts follow on the next night.")
