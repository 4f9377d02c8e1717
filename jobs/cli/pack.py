"""`fadecast pack`: upload what YARN containers run."""

import argparse

from fadecast.jobs.cli.terminal import print_table, report_progress
from fadecast.schemas.settings import Settings

BYTES_PER_MB = 2**20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add a closing note to the command's help. It has no arguments but `--home`."""
    parser.epilog = (
        "Steps on YARN do this themselves when needed. Run it after an upgrade so that the next night need not."
    )


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Build and upload the archives of the Python environment, Spark's jars and fadecast's code.

    An archive that storage already has is skipped. Each one's address and size is printed.
    """
    from fadecast.infra.yarn.pack import upload_pack

    archives = vars(upload_pack(settings, report_progress)).values()
    print_table(["archive", "MB"], [(archive.uri, round(archive.size() / BYTES_PER_MB, 1)) for archive in archives])
