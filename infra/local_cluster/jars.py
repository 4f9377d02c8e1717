"""The jars of Hadoop's daemons, fetched once by Maven. They stay off Spark's classpath, whose libraries differ."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from fadecast.infra.cache import cache_folder
from fadecast.schemas.errors import FadecastError

HADOOP_VERSION = "3.5.0"
ARTIFACTS = (
    "hadoop-common",
    "hadoop-hdfs",
    "hadoop-hdfs-client",
    "hadoop-yarn-server-nodemanager",
    "hadoop-yarn-server-resourcemanager",
    "hadoop-yarn-server-timelineservice",
)
COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"


def hadoop_jars(report_progress: Callable[[str], None]) -> Path:
    """Return the cached folder with the daemons' jars, fetching them first if needed."""
    jars = cache_folder() / f"hadoop-{HADOOP_VERSION}"
    if not jars.exists():
        report_progress(f"Fetching Hadoop {HADOOP_VERSION} with Maven, once (100 MB).")
        _fetch_with_maven(jars)
    return jars


def _fetch_with_maven(jars: Path) -> None:
    """Download Hadoop's daemons and their dependencies into the new folder `jars`."""
    maven = shutil.which("mvn")
    if maven is None:
        raise FadecastError(
            "Maven fetches Hadoop's daemons, and `mvn` is not on the PATH. Install the `maven` package."
        )
    with tempfile.TemporaryDirectory(dir=jars.parent) as folder:
        Path(folder, "pom.xml").write_text(_pom_xml())
        command = [maven, "--batch-mode", "--quiet", COPY_DEPENDENCIES, "-DincludeScope=runtime"]
        completed = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if completed.returncode:
            errors = [line for line in completed.stdout.splitlines() if "ERROR" in line] or [completed.stderr.strip()]
            raise FadecastError(f"Maven could not fetch Hadoop {HADOOP_VERSION}. Check its repository: {errors[0]}")
        if not jars.exists():
            Path(folder, "target", "dependency").rename(jars)


def _pom_xml() -> str:
    """Return a Maven project file that depends on the Hadoop ARTIFACTS."""
    dependencies = "".join(
        f"<dependency><groupId>org.apache.hadoop</groupId><artifactId>{name}</artifactId>"
        f"<version>{HADOOP_VERSION}</version></dependency>"
        for name in ARTIFACTS
    )
    return (
        "<project><modelVersion>4.0.0</modelVersion><groupId>fadecast</groupId><artifactId>hadoop</artifactId>"
        f"<version>1</version><packaging>pom</packaging><dependencies>{dependencies}</dependencies></project>"
    )
