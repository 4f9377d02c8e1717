"""Finds the Java that Spark needs. `python -m fadecast.infra.java` checks it for the Makefile."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from fadecast.schemas.errors import FadecastError

OLDEST_JAVA = 17
FIX = (
    "Install it (`apt install default-jre-headless`, `dnf install java-17-openjdk-headless` or "
    "`brew install openjdk@17`), or point JAVA_HOME at it."
)


def find_java() -> Path:
    """The `java` that Spark will start: the one under JAVA_HOME, else the one on the PATH."""
    home = os.environ.get("JAVA_HOME")
    found = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    if found is None:
        where = f"under JAVA_HOME ({home})" if home else "on the PATH"
        raise FadecastError(f"Spark needs Java {OLDEST_JAVA} or later, and there is no Java {where}. {FIX}")
    return Path(found)


def require_java() -> int:
    """Java's major version, if Spark can run on it."""
    java = find_java()
    answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    match = re.search(r'version "(?:1\.)?(\d+)', answer.stderr)
    if match is None:
        raise FadecastError(f"Spark needs Java {OLDEST_JAVA} or later, and {java} does not run. {FIX}")
    if (version := int(match[1])) < OLDEST_JAVA:
        raise FadecastError(f"Spark needs Java {OLDEST_JAVA} or later, and {java} is Java {version}. {FIX}")
    return version


if __name__ == "__main__":
    try:
        require_java()
    except FadecastError as error:
        sys.exit(str(error))
