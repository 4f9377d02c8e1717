"""The `fadecast` command. `commands.py` lists the subcommands, and each is the module of its name.

A subcommand's module defines `add_arguments(parser)` and `run(args, settings)`, which may return an exit code. It may
also define `before_settings(args)`, which is called before the settings are loaded. Heavy libraries are imported inside
functions, so that `--help` stays quick.
"""
