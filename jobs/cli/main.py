"""Parses the command line, and turns every failure into a sentence and an exit code."""

import argparse
import errno
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from fadecast.infra.process_exit import exit_without_teardown
from fadecast.schemas.errors import FadecastError

# Each is the module of that name, imported only when chosen so that `--help` stays quick.
COMMANDS = {
    "forecast": "Forecast the cells in a file or folder, in seconds, with no home, Java or training.",
    "demo": "Run the nightly DAG on a simulated fleet, and show the result.",
    "init": "Write a commented fadecast.toml, and the DAG files if asked.",
    "fetch": "Download public cells into an inbox.",
    "run": "Run one whole night in this process, without Airflow.",
    "load": "Load an inbox as far as the `cycles` table.",
    "inspect": "Show what is detected, repaired or refused in one file.",
    "forget": "Remove a file or a cell from the lake.",
    "confirm": "Release a cell that is held back for a changed declaration or a sudden reading.",
    "void": "Take a wrong night out of the tables and history, or bring it back.",
    "repair": "Rebuild the lake's damaged files where there is no backup. It asks before anything is lost.",
    "job": "Run one step, as the DAG submits it.",
    "task": "Record that an Airflow task has failed, or has succeeded after all, as the DAGs do.",
    "worker": "Train as one of several workers started by MPI or TF_CONFIG, without Spark.",
    "predict": "Forecast other logs with the current model, storing nothing.",
    "whatif": "Forecast voltage and temperature under a planned load, with the current state model.",
    "models": "List or show models, or choose the one to forecast with.",
    "pretrain": "Build the prior again from its seed, with the distributed trainer.",
    "export": "Write the current model as a LiteRT file for a battery gateway.",
    "status": "Say whether last night finished. Exits 1 if something needs attention.",
    "report": "Write the morning report as one HTML file.",
    "query": "Run SQL over the tables.",
    "dump": "Write tables as CSV or Parquet files.",
    "airflow": "Run Airflow with our DAGs and its web page, on loopback.",
    "submission": "Plan a Spark step and print how to submit it, as the DAG asks.",
    "plan": "Show how each Spark step would be sized, and why.",
    "pack": "Stage the environment that YARN containers run.",
    "cluster": "Start, show or stop a real YARN and HDFS on this machine.",
    "doctor": "Check Java, versions, storage, cluster and database, and name each fix.",
}
DEFAULT_HOME = "fadecast-home"
INTERRUPTED = 130
FIXES = {
    errno.ENOSPC: "Free some space and run it again; nothing stored is lost.",
    errno.EDQUOT: "Free some space and run it again; nothing stored is lost.",
    errno.EROFS: "Mount it for writing and run it again.",
    errno.EACCES: "Give this user access and run it again.",
}


def program() -> NoReturn:
    # Our matrices are small, so more threads would only spin, at twice the processor time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    exit_without_teardown(main())


def main(arguments: Sequence[str] | None = None) -> int:
    _print_any_text()
    args = _parse(sys.argv[1:] if arguments is None else arguments)
    from fadecast.infra.hadoop_access import hadoop_access
    from fadecast.lstm.networks.choices import require_known
    from fadecast.schemas.settings import load_settings

    try:
        args.before_settings(args)
        settings = load_settings(args.home)
        require_known(settings.model.network)
        with hadoop_access(settings):
            return args.run(args, settings) or 0
    except FadecastError as error:
        print(f"fadecast: {error}", file=sys.stderr)
        return error.exit_code
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        print(f"fadecast: {error}. {FIXES.get(error.errno or 0, 'Correct that and run it again.')}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("fadecast: interrupted. Run it again to carry on.", file=sys.stderr)
        return INTERRUPTED


def _print_any_text() -> None:
    """Cron and containers often run in an ASCII locale, and cells are named in every script."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding
        sys.stdout.reconfigure(encoding="utf-8" if encoding == "ascii" else encoding, errors="backslashreplace")


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="fadecast", description="Nightly fade and end-of-life forecasts for cells.")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if arguments and arguments[0] == name:
            module = importlib.import_module(f"fadecast.jobs.cli.{name}")
            command.add_argument(
                "--home",
                type=Path,
                metavar="DIR",
                default=os.environ.get("FADECAST_HOME") or DEFAULT_HOME,
                help="the folder with the settings and state (default: %(default)s)",
            )
            command.set_defaults(run=module.run, before_settings=getattr(module, "before_settings", lambda _: None))
            module.add_arguments(command)
    args = parser.parse_args(arguments)
    if args.version:
        from importlib.metadata import version

        print(f"fadecast {version('fadecast')}")
        parser.exit()
    if args.command is None:
        parser.print_help(sys.stderr)
        parser.exit(2)
    return args


if __name__ == "__main__":
    program()
