"""`fadecast pack`"""

import argparse

from fadecast.jobs.cli.terminal import print_table, report_progress
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Steps on YARN do this themselves when needed. Run it after an upgrade to spare the night the wait."


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.infra.yarn.pack import upload_pack

    archives = vars(upload_pack(settings, report_progress)).values()
    print_table(["archive", "MB"], [(archive.uri, round(archive.size() / 2**20, 1)) for archive in archives])
