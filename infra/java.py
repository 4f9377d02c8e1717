"""Finding the Java that Spark needs. `python -m fadecast.infra.java` checks it for the Makefile."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from fadecast.schemas.errors import FadecastError

MIN_JAVA_VERSION = 17
INSTALL_JAVA = (
    "Install it (`apt install default-jre-headless`, `dnf install java-17-openjdk-headless` or "
    "`brew install openjdk@17`), or point JAVA_HOME at it."
)


def find_java() -> Path:
    """Return the `java` that Spark will start: the one under JAVA_HOME if that is set, else the one on the PATH."""
    home = os.environ.get("JAVA_HOME")
    found = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    if found is None:
        where = f"under JAVA_HOME ({home})" if home else "on the PATH"
        raise FadecastError(
            f"Spark needs Java {MIN_JAVA_VERSION} or later, and there is no Java {where}. {INSTALL_JAVA}"
        )
    return Path(found)


def require_java() -> int:
    """Return Java's major version, or raise FadecastError if Java is missing or too old for Spark."""
    java = find_java()
    completed = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    match = re.search(r'version "(?:1\.)?(\d+)', completed.stderr)
    if match is None:
        raise FadecastError(f"Spark needs Java {MIN_JAVA_VERSION} or later, and {java} does not run. {INSTALL_JAVA}")
    if (version := int(match[1])) < MIN_JAVA_VERSION:
        raise FadecastError(
            f"Spark needs Java {MIN_JAVA_VERSION} or later, and {java} is Java {version}. {INSTALL_JAVA}"
        )
    return version


if __name__ == "__main__":
    try:
        require_java()
    except FadecastError as error:
        sys.exit(str(error))
