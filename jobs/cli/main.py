"""Parses the command line, runs the subcommand, and turns expected failures into a message and an exit code."""

import argparse
import errno
import importlib
import io
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from fadecast.infra.process_exit import exit_without_teardown
from fadecast.jobs.api.home import default_home
from fadecast.jobs.cli.commands import COMMANDS, format_command_list
from fadecast.schemas.errors import FadecastError

INTERRUPTED_EXIT_CODE = 130  # As a shell reports SIGINT.
MIN_HELP_WIDTH = 40
ADVICE_BY_ERRNO = {
    errno.ENOSPC: "Free some space and run it again; nothing stored is lost.",
    errno.EDQUOT: "Free some space and run it again; nothing stored is lost.",
    errno.EROFS: "Mount it for writing and run it again.",
    errno.EACCES: "Give this user access and run it again.",
}


def program() -> NoReturn:
    """Run the command line and end the process. This is the entry point of the `fadecast` executable."""
    # Our matrices are small, so more threads would only spin, at twice the processor time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    exit_without_teardown(main())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, by default the one in `sys.argv`, and return its exit code."""
    _allow_unicode_on_stdout()
    args = _parse_arguments(sys.argv[1:] if arguments is None else arguments)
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
    except BrokenPipeError:
        # A reader such as `head` has closed the pipe. Redirect stdout, so that flushing it at exit does not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        advice = ADVICE_BY_ERRNO.get(error.errno or 0, "Correct that and run it again.")
        print(f"fadecast: {error}. {advice}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("fadecast: interrupted. Run it again to carry on.", file=sys.stderr)
        return INTERRUPTED_EXIT_CODE


def _allow_unicode_on_stdout() -> None:
    """Make stdout print any text without an error: as UTF-8 in place of ASCII, and otherwise with escapes.

    Cron jobs and containers often run in an ASCII locale, and cells may be named in any script.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding
        sys.stdout.reconfigure(encoding="utf-8" if encoding == "ascii" else encoding, errors="backslashreplace")


def _parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    """Return the parsed command line. Print and exit instead for `--help`, `--version` or wrong usage."""
    parser = argparse.ArgumentParser(
        prog="fadecast",
        description="Forecasts capacity fade and end of life for battery cells.",
        epilog=format_command_list(max(shutil.get_terminal_size().columns, MIN_HELP_WIDTH)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    subparsers = parser.add_subparsers(
        metavar="COMMAND", dest="command", help="one of those below; add --help for its arguments"
    )
    for name, summary in COMMANDS.items():
        command_parser = subparsers.add_parser(name, description=summary)
        # Only the chosen command's module is imported, so that start-up stays quick.
        if arguments and arguments[0] == name:
            _configure_command(command_parser, name)
    args = parser.parse_args(arguments)
    if args.version:
        from importlib.metadata import version

        print(f"fadecast {version('fadecast')}")
        parser.exit()
    if args.command is None:
        parser.print_help(sys.stderr)
        parser.exit(2)
    return args


def _configure_command(parser: argparse.ArgumentParser, name: str) -> None:
    """Import a subcommand's module, and give its parser the arguments and the functions to call."""
    module = importlib.import_module(f"fadecast.jobs.cli.{name}")
    parser.add_argument(
        "--home",
        type=Path,
        metavar="DIR",
        default=default_home(),
        help="the folder with the settings, tables and models (default: %(default)s)",
    )
    parser.set_defaults(run=module.run, before_settings=getattr(module, "before_settings", lambda _: None))
    module.add_arguments(parser)


if __name__ == "__main__":
    program()
