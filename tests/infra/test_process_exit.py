import os
import subprocess
import sys

# Stands in for one of Arrow's threads, which aborts the process only now and then.
ABORTS_IN_TEARDOWN = """
import atexit, os
from importlib.metadata import entry_points

class Straggler:
    def __del__(self, abort=os.abort):
        abort()

straggler = Straggler()
atexit.register(print, "tidied up")
raise SystemExit(entry_points(group="console_scripts")["fadecast"].load()())
"""


def test_a_command_ends_with_its_own_code_and_all_its_output_whatever_teardown_would_do(home):
    command = [sys.executable, "-c", ABORTS_IN_TEARDOWN, "worker", "--home", home]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONUNBUFFERED": ""})

    assert (done.returncode, done.stdout) == (2, "tidied up\n")
    assert done.stderr.startswith("fadecast: ")
