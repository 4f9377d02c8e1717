"""The `fadecast` command. `commands.py` lists the subcommands, and each is the module of its name.

A subcommand's module defines `add_arguments(parser)` and `run(args, settings)`, which may return an exit code. It may
also define `before_settings(args)`, which is called before the settings are loaded. Heavy libraries are imported inside
functions, so that `--help` stays quick.

These words recur here, and docs/glossary.md has the rest. The *home* is the folder with the settings, the *inbox* the
folder of cycler logs, and the *lake* the stored tables. A *night* is one run of the whole pipeline for one date.
"""
