"""Ending a process that has used Arrow."""

import atexit
import contextlib
import os
import sys
from typing import NoReturn


def exit_without_teardown(code: int) -> NoReturn:
    """Runs the exit handlers, flushes the output and exits, without tearing the interpreter down.

    After a read has returned, one of Arrow's threads may still be releasing the Python file or buffer. If it asks for
    the interpreter during teardown, the process aborts, though its work is done. Arrow has no call that waits for
    those threads, so only `os._exit` avoids it.
    """
    atexit._run_exitfuncs()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(BrokenPipeError):  # The reader, such as `head`, has seen enough.
            stream.flush()
    os._exit(code)
