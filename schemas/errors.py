"""Errors that reach the user as one sentence with the cause and the fix, never as a traceback."""


class FadecastError(Exception):
    """A run cannot go on, for a reason that the user can act on."""

    exit_code = 1


class UsageError(FadecastError):
    """A command, argument or setting is wrong."""

    exit_code = 2


class OutdatedModelError(FadecastError):
    """A stored model is intact, but in the format of an earlier release."""


class BusyError(FadecastError):
    """Another run is writing the lake. The same command will work once that run has ended."""

    exit_code = 75  # EX_TEMPFAIL


class ResourceManagerUnavailableError(FadecastError):
    """No YARN ResourceManager gave a usable answer."""
