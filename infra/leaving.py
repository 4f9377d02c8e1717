"""Ending a process that has used Arrow."""

import atexit
import contextlib
import os
import sys
from typing import NoReturn


def leave(code: int) -> NoReturn:
    """As `sys.exit`, but without tearing the interpreter down.

    After a read has returned, one of Arrow's threads may still be letting go of the Python file or buffer. If it asks
    for the interpreter during teardown, the process aborts, though its work is done.
    """
    atexit._run_exitfuncs()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(BrokenPipeError):  # The reader, such as `head`, has seen enough.
            stream.flush()
    os._exit(code)
