"""Errors that reach the user as one sentence with the cause and the fix, never as a traceback."""


class FadecastError(Exception):
    """A run cannot go on, for a reason that the user can act on."""

    exit_code = 1


class UsageError(FadecastError):
    """A command, argument or setting is wrong."""

    exit_code = 2
