"""Ending our YARN applications, whichever way the cluster allows."""

import os
import re
import subprocess

from fadecast.infra.hadoop_access import java_kerberos_environment
from fadecast.infra.spark import launcher_environment, spark_home
from fadecast.infra.yarn.resourcemanager import ResourceManager
from fadecast.schemas.errors import ResourceManagerUnavailableError
from fadecast.schemas.settings import Settings

YARN_CLIENT = "org.apache.hadoop.yarn.client.cli.ApplicationCLI"
CLIENT_TIMEOUT_S = 60  # It would wait a quarter of an hour for a ResourceManager that is down.


def kill_tagged(settings: Settings, tag: str) -> list[str]:
    """Kills the live applications with this tag and returns their ids; none if the cluster cannot be reached."""
    try:
        return ResourceManager.from_settings(settings).kill_tagged(tag)
    except (
        ResourceManagerUnavailableError
    ):  # The web interface may be closed to us, while the port that spark-submit uses is not.
        found = re.findall(r"^\s*(application_\d+_\d+)", _yarn_client(settings, "-list", "-appTags", tag), re.MULTILINE)
        if found:
            _yarn_client(settings, "-kill", *found)
        return found


def _yarn_client(settings: Settings, *arguments: str) -> str:
    command = [str(spark_home() / "bin" / "spark-class"), YARN_CLIENT, "application", *arguments]
    environment = os.environ | launcher_environment(settings) | java_kerberos_environment(os.getenv("KRB5_CONFIG"))
    try:
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=CLIENT_TIMEOUT_S).stdout
    except subprocess.TimeoutExpired:
        return ""
