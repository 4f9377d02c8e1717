"""Ending a process that has used Arrow, without the interpreter's teardown."""

import atexit
import contextlib
import os
import sys
from typing import NoReturn


def exit_without_teardown(code: int) -> NoReturn:
    """Run the exit handlers, flush the output and exit with `code`, skipping the interpreter's teardown.

    This is used in place of `sys.exit` for two reasons:

    - After a read from a Python file or buffer has returned, one of Arrow's threads may still be releasing it. If that
      overlaps the teardown, the process aborts or hangs although its work is done, which would fail a finished step.
      Arrow has no call that waits for those threads (apache/arrow issues 33975 and 34314). It has aborted a
      fadecast command, but it is rare: none of 194 trial processes that exited normally was hit.
    - The teardown is a tenth of a quick command's processor time: 0.12 s of 1.05 s for `status`, 0.15 s of 1.10 s for
      `query`, and 0.23 s of 2.7 s for a small `forecast`.
    """
    atexit._run_exitfuncs()  # `os._exit` skips the handlers, and `atexit` has no public call that runs them.
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(BrokenPipeError):  # The reader, such as `head`, has closed the pipe.
            stream.flush()
    os._exit(code)
