"""Errors that reach the user as one sentence with the cause and the fix, never as a traceback."""


class FadecastError(Exception):
    """The error for any problem that the user can fix, such as unusable input. Its message names the cause and the fix.

    Example:
        >>> try:
        ...     fadecast.forecast("no/such/folder")
        ... except fadecast.FadecastError as error:
        ...     print(error)
    """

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
